"""How often `skelly report` names a winner and `skelly compare` gives an answer, on made-up scores.

It prints the tables of docs/internals/benchmarks.md. Every simulation is seeded.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable

import numpy as np
from scipy import stats
from simulated import SHAPES, answers_over_tasks, draws, first_answer, grid, over_tasks, verdict_on

LEADS = (0.25, 0.5, 1, 2, 3)
MAX_SEEDS = 20
SEEDS = {"unshared": None, "shared": 0.0, "correlated": 0.9}

Trial = Callable[[np.random.Generator], float]


def rate(studies: int, trial: Trial) -> str:
    rng = np.random.default_rng(0)
    return f"{np.mean([trial(rng) for _ in range(studies)]):.1%}"


def table(title: str, header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    header = list(header)
    print(f"\n{title}\n")
    for row in (header, ["---", *["--:"] * (len(header) - 1)]):
        print(f"| {' | '.join(map(str, row))} |")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def chance_wins(shape: str, counts: tuple[int, ...], correlation: float | None) -> Trial:
    def trial(rng: np.random.Generator) -> bool:
        scores = draws(rng, shape, len(counts), max(counts), correlation or 0)
        rows = [row[:count] for row, count in zip(scores, counts, strict=True)]
        return verdict_on(grid(rows, shared=correlation is not None)).has_winner

    return trial


def chance_wins_over_tasks(shape: str, correlation: float | None, *, overall: bool) -> Trial:
    def trial(rng: np.random.Generator) -> bool:
        verdict = verdict_on(over_tasks(rng, shape, 5, correlation), per="task")
        return verdict.has_winner if overall else any(t.has_winner for _, t in verdict.parts)

    return trial


def chance_answers(shape: str, correlation: float) -> Trial:
    return lambda rng: first_answer(*draws(rng, shape, 2, MAX_SEEDS, correlation))[0] != "undecided"


def chance_answers_over_tasks(studies: int, shape: str, correlation: float) -> list[str]:
    """Return the rates over all tasks and in any, from the same studies, as those are slow."""
    rng = np.random.default_rng(0)
    drawn = (over_tasks(rng, shape, MAX_SEEDS, correlation) for _ in range(studies))
    return [f"{share:.1%}" for share in np.mean(list(map(answers_over_tasks, drawn)), axis=0)]


def plain_test_answers(shape: str) -> Trial:
    def trial(rng: np.random.Generator) -> bool:
        a, b = draws(rng, shape, 2, MAX_SEEDS)
        looks = np.arange(3, MAX_SEEDS + 1)
        t = [(a - b)[:n].mean() / (a - b)[:n].std(ddof=1) * n**0.5 for n in looks]
        return bool(np.any(2 * stats.t.sf(np.abs(t), looks - 1) < 0.05))

    return trial


# Each has a mean of 0 and, but for the first, a deviation of 1.
UNLIKE: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "five times the deviation": lambda rng, n: rng.normal(0, 5, n),
    "skewed": lambda rng, n: (rng.lognormal(size=n) - np.e**0.5) / (np.e * (np.e - 1)) ** 0.5,
    "two-humped": lambda rng, n: ((rng.random(n) < 0.5) - 0.5 + rng.normal(0, 0.1, n)) / 0.26**0.5,
    "one run in ten collapses": lambda rng, n: (0.1 - (rng.random(n) < 0.1)) / 0.3,
}


def unlike_wins(other: str, counts: tuple[int, int], *, shared: bool) -> Trial:
    def trial(rng: np.random.Generator) -> bool:
        rows = [rng.normal(size=counts[0]), UNLIKE[other](rng, counts[1])]
        return verdict_on(grid(rows, shared=shared)).has_winner

    return trial


def unlike_answers(other: str) -> Trial:
    def trial(rng: np.random.Generator) -> bool:
        a, b = rng.normal(size=MAX_SEEDS), UNLIKE[other](rng, MAX_SEEDS)
        return first_answer(a, b)[0] != "undecided"

    return trial


def lead_found(lead: float, configurations: int, seeds: int, correlation: float | None) -> Trial:
    def trial(rng: np.random.Generator) -> bool:
        scores = draws(rng, "normal", configurations, seeds, correlation or 0)
        scores[0] += lead
        verdict = verdict_on(grid(scores, shared=correlation is not None))
        return verdict.has_winner and verdict.scored[0].key == (0,)

    return trial


def settling(studies: int, gap: float) -> tuple[str, str]:
    rng, baseline = np.random.default_rng(0), np.arange(MAX_SEEDS, dtype=float)
    found = [first_answer(baseline, rng.normal(baseline + gap)) for _ in range(studies)]
    right = np.mean([outcome == "better" for outcome, _ in found])
    return f"{right:.1%}", f"{np.mean([seeds for _, seeds in found]):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000, help="for each figure")
    n = parser.parse_args().studies

    def by_seeds(trial_for: Callable[[float | None], Trial]) -> str:
        return " / ".join(rate(n, trial_for(each)) for each in SEEDS.values())

    designs = {"3 and 3": (3, 3), "5 and 5": (5, 5), "10 and 10": (10, 10), "3 and 12": (3, 12)}
    designs["Ten configurations of 5"] = (5,) * 10
    rows = [
        [name, *(by_seeds(lambda c, s=s, counts=counts: chance_wins(s, counts, c)) for s in SHAPES)]
        for name, counts in designs.items()
    ]
    for name, o in (("Three tasks, overall", True), ("Three tasks, in any", False)):
        cells = (
            by_seeds(lambda c, s=s, o=o: chance_wins_over_tasks(s, c, overall=o)) for s in SHAPES
        )
        rows.append([name, *cells])
    looks = (" / ".join(rate(n, chance_answers(s, c)) for c in (0, 0.9)) for s in SHAPES)
    rows.append(["`compare`, after every seed", *(f"- / {cell}" for cell in looks)])
    by_task = [[chance_answers_over_tasks(n, s, c) for c in (0, 0.9)] for s in SHAPES]
    for at, name in enumerate(["`compare --per`, overall", "`compare --per`, in any"]):
        rows.append([name, *(f"- / {one[at]} / {other[at]}" for one, other in by_task)])
    rows.append(
        ["A plain t-test, likewise", *(f"- / {rate(n, plain_test_answers(s))} / -" for s in SHAPES)]
    )
    table(f"False winners, with seeds {' / '.join(SEEDS)}", ["Seeds", *SHAPES], rows)

    designs = [((5, 5), True), ((5, 5), False), ((12, 3), False), ((3, 12), False)]
    table(
        "Equal means, against normal scores",
        ["The other's scores", "5 shared", "5 and 5", "12 and 3", "3 and 12", "`compare`"],
        (
            [
                name,
                *(rate(n, unlike_wins(name, c, shared=s)) for c, s in designs),
                rate(n, unlike_answers(name)),
            ]
            for name in UNLIKE
        ),
    )
    studies = [(2, 5, name) for name in SEEDS] + [(2, 10, "shared"), (10, 5, "shared")]
    table(
        "Leads that are found, in deviations of one run",
        ["Study", *LEADS],
        (
            [
                f"{k} of {seeds} seeds, {name}",
                *(rate(n, lead_found(x, k, seeds, SEEDS[name])) for x in LEADS),
            ]
            for k, seeds, name in studies
        ),
    )
    found, seeds = zip(*(settling(n, gap) for gap in LEADS), strict=True)
    rows = [[f"Found by {MAX_SEEDS} seeds", *found], ["Seeds, on average", *seeds]]
    table("`compare`, in deviations of the paired difference", ["Gap", *LEADS], rows)


if __name__ == "__main__":
    main()
