from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skelly
from skelly.cli.main import main
from skelly.folder.machine_use import append_sample, read_samples
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.trial_diff import compare_metrics
from skelly.sweep.backends.ray.mirror import Receiver, Sender


def test_attempts_join_by_time_and_gaps_keep_columns_in_line(tmp_path):
    assert read_samples(TrialDir(tmp_path)) == read_samples(TrialDir(tmp_path / "gone")) == {}
    append_sample(TrialDir(tmp_path), 10, {"time": 9, "cpu_percent": 3, "gpu_percent": 80})
    append_sample(TrialDir(tmp_path), 1, {"time": 2.04, "cpu_percent": 1})
    append_sample(TrialDir(tmp_path), 2, {"time": 5, "cpu_percent": 2})
    assert read_samples(TrialDir(tmp_path)) == {
        "time": [2.0, 5, 9],
        "cpu_percent": [1, 2, 3],
        "gpu_percent": [None, None, 80],
    }


def test_a_bom_crlf_and_torn_or_foreign_lines_cost_nothing(tmp_path):
    (tmp_path / "machine.jsonl").write_bytes(
        b'\xef\xbb\xbf{"time":1,"new":2}\r\n\r\n[]\n{"memory_mb":1}\n'
        b'{"time":2,"memory_mb":"x"}\n{"time":3,"mem'
    )
    assert read_samples(TrialDir(tmp_path)) == {"time": [1, 2]}


def test_no_bytes_hide_the_lines_after_them(tmp_path):
    @given(st.binary())
    def check(junk):
        (tmp_path / "machine.jsonl").write_bytes(junk + b'\n{"time":7}\n')
        assert 7 in read_samples(TrialDir(tmp_path))["time"]

    check()


def test_a_link_is_not_followed(tmp_path):
    Path("outside").write_text('{"time":1}\n')
    Path("machine.jsonl").symlink_to("outside")
    assert read_samples(TrialDir(tmp_path)) == {}


def test_samples_are_no_metrics_and_no_damage(logged, sql):
    plain, sampled = logged("loss", [1.0]), logged("loss", [1.0])
    append_sample(TrialDir(sampled.dir), 1, {"time": 2, "cpu_percent": 50})
    metrics = skelly.Project("proj").metrics()
    assert len(metrics) == 2 and "cpu_percent" not in metrics
    assert sql("SELECT DISTINCT name FROM metrics") == [("loss",)]
    assert compare_metrics(TrialDir(plain.dir), TrialDir(sampled.dir)) == (1, [], [], [], [])
    assert main(["check"]) == 0


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_sync_carries_a_growing_file(scheme, tmp_path):
    remote = f"{scheme}{tmp_path}/remote"
    with skelly.trial("proj") as trial:
        for time in (1, 2, 3):
            append_sample(TrialDir(trial.dir), 1, {"time": time})
            assert main(["sync", "proj", remote]) == main(["sync", remote, "pulled"]) == 0
            assert read_samples(TrialDir(Path("pulled/trials", trial.id)))["time"][-1] == time


def test_the_ray_mirror_carries_a_growing_file():
    with skelly.trial("node") as trial:
        copy = Path("proj/trials", trial.id)
        sender, receiver = Sender(trial.dir), Receiver(copy, Path("staging"))
        for time in (1, 2):
            append_sample(TrialDir(trial.dir), 1, {"time": time})
            for batch in sender.batches():
                receiver.receive(batch)
        assert read_samples(TrialDir(copy))["time"] == [1, 2]


def test_show_weighs_samples_by_the_time_that_they_cover(logged, capsys):
    trial = logged("loss", [1.0])
    for time, cpu, memory in [(2, 0, 10), (4, 0, 900), (102, 100, 20)]:
        append_sample(
            TrialDir(trial.dir), 1, {"time": time, "cpu_percent": cpu, "memory_mb": memory}
        )
    assert main(["show", "last"]) == 0
    assert "CPU 98% mean  memory 900 MB peak\n" in capsys.readouterr().out
