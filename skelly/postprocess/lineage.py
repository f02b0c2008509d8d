"""What a fork inherits in readers' eyes: a configuration, a seed, and the start of its curves."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence

from skelly.base.text import brief
from skelly.base.values import value_key
from skelly.errors import SkellyError
from skelly.folder.forks import Ancestor, Parent
from skelly.folder.history import RowHistory
from skelly.folder.identity import ParamTable, same_seeds
from skelly.folder.journal import Journal
from skelly.folder.project_dir import ProjectDir
from skelly.index.queries import TrialEntry
from skelly.postprocess.catalog import Labels


class ForkColumn:
    """Tells forks apart by what trained their weights before them, whichever its seed was.

    Args:
        ignored: The columns that make no difference, in a parent as in any trial.

    Attributes:
        texts: By each fork's id, such as `@100`, or `lr=0.1@100` where the parents' `lr` differs.
    """

    def __init__(self, trials: Sequence[TrialEntry], ignored: Collection[str] = ()) -> None:
        self._lineages = {t.id: t.circumstances.lineage for t in trials if t.circumstances.ancestry}
        steps: dict[str, list[str]] = {key: [] for key in self._lineages}
        for depth in range(max(map(len, self._lineages.values()), default=0)):
            level = {key: own[depth] for key, own in self._lineages.items() if len(own) > depth}
            for key, text in zip(level, _texts(list(level.values()), ignored), strict=True):
                steps[key].append(text)
        self.texts = {key: " then ".join(own) for key, own in steps.items()}

    def root_seeds(self, names: Sequence[str]) -> dict[str, Hashable]:
        """Return what stands for each fork's seed: its root's, or that one's id if it had none."""
        found: dict[str, Hashable] = {}
        for key, (root, *_) in self._lineages.items():
            seeds = tuple(value_key(root.values.get(name)) for name in names)
            found[key] = root.trial_id if seeds.count(None) == len(seeds) else seeds
        return found

    def has_own_seed(self, trial: TrialEntry) -> bool:
        """Say whether a trial is a fork that was given another seed than its root's."""
        lineage = self._lineages.get(trial.id)
        return lineage is not None and not same_seeds(lineage[0].values, trial.params)


def _texts(ancestors: list[Ancestor], ignored: Collection[str]) -> list[str]:
    """Describe each by what differs among them. Values that look alike are numbered."""
    rows = [each.values for each in ancestors]
    code = Labels.beside(ParamTable(rows).names).code
    table = ParamTable([row | {code: each.code} for row, each in zip(rows, ancestors, strict=True)])
    unwanted = {*ignored, *table.incidental(table.varying, lambda _: True)}
    names = [name for name in table.varying if name not in unwanted]
    texts, looks = [], dict[str, list[Hashable]]()
    for row, each, key in zip(rows, ancestors, table.keys(names), strict=True):
        pairs = (
            f"code {each.code}" if n == code else f"{n}={brief(row.get(n), 30)}" for n in names
        )
        alike = looks.setdefault(text := ", ".join(pairs), [])
        alike += [key] * (key not in alike)
        number = f" ({alike.index(key) + 1})" * (key != alike[0])
        texts.append(f"{text}{number}@{each.iteration}")
    return texts


def drawn_ancestors(project: ProjectDir, trial: TrialEntry) -> list[Parent]:
    """Return, the root first, those whose rows are still the ones that led to a fork."""
    found: list[Parent] = []
    for ancestor in reversed(trial.circumstances.lineage):
        if not _still_has(project, ancestor):
            break
        found.insert(0, ancestor.place)
    return found


def _still_has(project: ProjectDir, ancestor: Ancestor) -> bool:
    """A parent may be gone, or have been resumed from before the fork and trained anew."""
    try:
        journals = RowHistory.of(project.trial(ancestor.trial_id)).journals
    except (OSError, SkellyError):
        return False
    return all(
        journal in journals and (journals[journal] or lines) >= lines
        for name, lines in ancestor.lines.items()
        if lines and (journal := Journal.from_name(name)) and not journal.is_reopened
    )
