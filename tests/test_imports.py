import skelly

HEAVY = "{'torch', 'numpy', 'PIL', 'pandas', 'sqlalchemy', 'alembic', 'click', 'rich'}"


def test_a_whole_trial_loads_nothing_heavy(python):
    code = f"""
import sys, skelly
with skelly.trial("proj", params={{"lr": 0.1}}, seed=1):
    skelly.metric(loss=1.0, bad=float("nan"))
    skelly.debug("hello")
print(skelly.Project("proj").best("loss").value, {HEAVY} & set(sys.modules))
"""
    assert python("-c", code).stdout.splitlines()[-1] == "1.0 set()"


def test_a_short_trial_loads_nothing_that_it_does_not_use(python):
    code = """
import sys, skelly
with skelly.trial("proj"):
    skelly.metric(loss=1.0)
unused = {"skelly.tracking.checkpoints.saving", "skelly.folder.checkpoints.records", "shutil"}
unused |= {"skelly.tracking.resuming", "skelly.folder.earlier_forms", "skelly.folder.references"}
unused |= {"queue", "heapq", "traceback", "skelly.tracking.gauges"}
print(unused & set(sys.modules))
"""
    assert python("-c", code).stdout.splitlines()[-1] == "set()"


def test_every_public_name_loads_and_is_listed():
    assert all(callable(getattr(skelly, name)) for name in skelly.__all__)
    assert set(skelly.__all__) <= set(dir(skelly))
    assert not hasattr(skelly, "metrik")
