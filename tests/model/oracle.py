"""What one copy of a trial should hold, as plain lists that know nothing of skelly's files."""

import copy
from dataclasses import dataclass, field
from typing import NamedTuple


class Step(NamedTuple):
    iteration: int
    weights: int
    score: float


class Evaluation(NamedTuple):
    number: int
    weights: int
    is_numbered: bool


@dataclass
class Copy:
    """
    Attributes:
        events: Each start, step and end that this copy has seen. Two copies share a beginning.
        steps: The training that counts.
        saves: For the weights of each checkpoint ever saved, the steps that led to them.
        monitored: The weights that were saved with a monitor.
        is_stripped: Whether files were lost outside skelly, by a partial copy or a torn write.
    """

    id: str
    style: str
    events: list[int] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    saves: dict[int, list[Step]] = field(default_factory=dict)
    monitored: set[int] = field(default_factory=set)
    evaluations: set[Evaluation] = field(default_factory=set)
    is_stripped: bool = False

    def clone(self):
        return copy.deepcopy(self)

    @property
    def weights(self):
        return [step.weights for step in self.steps]

    def follows(self, other):
        return self.events[: len(other.events)] == other.events

    def receive(self, source):
        """Take in a sync, and say whether the two could be merged."""
        if source.follows(self):
            self.events, self.steps = source.events[:], source.steps[:]
            self.saves |= source.saves
            self.monitored |= source.monitored
            self.is_stripped |= source.is_stripped
        elif not self.follows(source):
            return False
        self.evaluations |= source.evaluations
        return True

    def newest(self, on_disk):
        """Return the weights that a resume must load."""
        return max(self.saves.keys() & on_disk, default=None)

    def best_monitored(self):
        steps = [step for step in self.steps if step.weights in self.monitored]
        return max(steps, key=lambda step: step.score, default=None)
