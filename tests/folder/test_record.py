import json
import pickle

import pytest

from skelly import SkellyError
from skelly.folder.trial_dir import TrialDir


def test_keys_from_a_later_release_survive_an_update(logged):
    trial = TrialDir(logged("x", [1]).dir)
    stored = json.loads(trial.record_file.read_text())
    stored["later"] = stored["launch"]["later"] = stored["attempts"][0]["later"] = [1]
    trial.record_file.write_text(json.dumps(stored))
    with trial.updating() as record:
        record.name, record.launch.picked, record.latest.error = "n", "main", "boom"
    stored["name"], stored["launch"]["picked"], stored["attempts"][0]["error"] = "n", "main", "boom"
    assert json.loads(trial.record_file.read_text()) == stored


@pytest.mark.parametrize(
    ("text", "kind"), [("{", "damaged"), ('{"format": 2}', "newer_format"), (None, "io")]
)
def test_an_unreadable_record_says_why_in_any_process(logged, text, kind):
    trial = TrialDir(logged("x", [1]).dir)
    trial.record_file.unlink() if text is None else trial.record_file.write_text(text)
    with pytest.raises(SkellyError) as raised:
        trial.read()
    assert pickle.loads(pickle.dumps(raised.value)).kind == kind
