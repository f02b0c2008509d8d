import skelly
from skelly.tracking import runtime
from skelly.tracking.lifecycle import Trial


def test_the_block_hook_makes_each_block_until_the_process_starts_afresh(tmp_path):
    def elsewhere(project, params, **options):
        return Trial("other", params, **options)

    runtime.block_hook = elsewhere
    with skelly.trial("proj", {"lr": 0.1}, name="moved"):
        pass
    moved = skelly.Project("other").trial("moved")
    assert moved.params == {"lr": 0.1}
    runtime.start_afresh()
    assert skelly.trial("proj").project_dir == tmp_path / "proj"
