"""A released manual's examples still give their results, since names miss a change of meaning."""

import functools
import json

import pytest

from .compatibility import differences
from .freeze import RELEASES
from .walkthrough import follow, load_examples

RESULTS = {
    path.parent: json.loads(path.read_text("utf-8")) for path in RELEASES.glob("*/results.json")
}


def examples():
    for release in sorted(RELEASES.glob("[0-9]*")):
        for name, example in load_examples(release)[0].items():
            marks = [pytest.mark.system] if example.is_system else []
            yield pytest.param(
                release, name, example.needs, id=f"{release.name}-{name}", marks=marks
            )


def test_every_frozen_result_has_its_example():
    assert RELEASES / "0.1.0" in RESULTS
    for release, results in RESULTS.items():
        assert list(results) == list(load_examples(release)[0])
        assert all(results.values())


@pytest.mark.parametrize(("release", "name", "needs"), list(examples()))
def test_an_example_still_gives_its_results(release, name, needs, request, monkeypatch):
    packages = {package: pytest.importorskip(package) for package in needs}
    if torch := packages.get("torch"):  # On models this small, more threads only spin.
        request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
        torch.set_num_threads(1)
        if torch.__version__ < "2.6":  # The frozen examples rely on the later default.
            monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    results, _ = follow(release, name)
    found = list(differences(RESULTS[release][name], results))
    assert not found, "\n".join([f"The manual of skelly {release.name} no longer holds:", *found])
