"""What a fair comparison must know of a trial besides its parameters, small enough to index."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import orjson

from skelly.folder.forks import Ancestor, lineage_of
from skelly.folder.record import Attempt, Record

Added = Literal["", "paired", "fresh"]
Maker = Literal["native", "wandb", "other"]


class Circumstances(NamedTuple):
    """Trials that ran alike have equal ones, so a reader looks into only one of them.

    Attributes:
        sources: The first attempt, and each that had other source files, with a hash of those
            files. The hash is empty for an attempt that kept no copy, and has no
            `imported_code`.
        packages: A hash of `packages_of` and `maker_of`.
        changed_params: What a resume changed, in a fork's ancestors too.
        added: "paired" if `skelly compare` added the trial, and "fresh" if it did so for a side
            that is judged on added seeds alone.
        like: The id of the trial that it then repeats with another seed.
        unsure: The files whose copy may not be what its latest attempt ran.
        ancestry: The `lineage` of a fork, as JSON.
    """

    sources: tuple[tuple[int, str], ...] = ((1, ""),)
    packages: int = 0
    changed_params: tuple[str, ...] = ()
    added: Added = ""
    like: str = ""
    unsure: tuple[str, ...] = ()
    ancestry: str = ""

    @classmethod
    def of(cls, record: Record) -> Circumstances:
        """Read them from a record."""
        sources = [(1, source_key(source_of(record, 1) or imported_code(record)))]
        for attempt in record.attempts[1:]:
            key = source_key(source_of(record, attempt.number))
            if attempt.provenance and key != sources[-1][1]:
                sources.append((attempt.number, key))
        packages = zlib.crc32(orjson.dumps(packages_of(record)))
        if (maker := maker_of(record)) != "native":  # Earlier releases can read no further field.
            packages = zlib.crc32(maker.encode(), packages)
        stretches: list[Ancestor | Attempt] = [*lineage_of(record), *record.attempts]
        changed = dict.fromkeys(name for each in stretches for name in each.changed_params)
        note = record.launch.compare
        added: Added = "" if note is None else "fresh" if _part(note).get("fresh") else "paired"
        unsure = source_of(record, sources[-1][0]).get("unsure")
        names = map(str, unsure if isinstance(unsure, list) else ())
        like = str(_part(note).get("like", ""))
        lineage = [each.raw for each in lineage_of(record)]
        ancestry = orjson.dumps(lineage).decode() if lineage else ""
        return cls(tuple(sources), packages, tuple(changed), added, like, tuple(names), ancestry)

    @property
    def lineage(self) -> list[Ancestor]:
        """The trials whose weights it inherited, the root first."""
        return list(map(Ancestor, orjson.loads(self.ancestry))) if self.ancestry else []

    def to_json(self) -> str:
        """Return the text to store."""
        return orjson.dumps([*self]).decode()

    @classmethod
    @functools.lru_cache(maxsize=1024)
    def from_json(cls, text: str) -> Circumstances:
        """Undo `to_json`."""
        sources, packages, changed, added, like, unsure, *rest = orjson.loads(text)
        return cls(
            tuple(map(tuple, sources)), packages, tuple(changed), added, like, tuple(unsure), *rest
        )


def maker_of(record: Record) -> Maker:
    """Say whether a trial is a W&B run, or another foreign one, such as a swept command's."""
    # Only the importers of W&B's and Sacred's folders know more of a run's origin than its place.
    if record.launch.imported and record.provenance.keys() - {"imported"}:
        return "wandb" if _part(record.launch.imported).get("tool") == "W&B" else "other"
    if record.wandb or record.launch.wandb:
        return "wandb"
    is_joined = _part(record.launch.imported).get("copies")  # With its config, or its other files.
    return "other" if record.launch.command or is_joined else "native"


def imported_code(record: Record) -> Mapping[str, Any]:
    """Describe, as `source_of` does a copy, what another tool recorded of a run's code."""
    code = _part(record.provenance.get("code"))
    return {"files": code, "is_imported": True} if code else {}


def latest_described(record: Record) -> int:
    """Return the last attempt that recorded its code, which is the code that a trial counts as."""
    return max((each.number for each in record.attempts[1:] if each.provenance), default=1)


def provenance_of(record: Record, attempt: int) -> Mapping[str, Any]:
    """Return what an attempt recorded of its code and its machine."""
    return _part(record.provenance if attempt == 1 else record.attempt(attempt).provenance)


def source_of(record: Record, attempt: int) -> Mapping[str, Any]:
    """Return the description of an attempt's copy of its source."""
    source = _part(provenance_of(record, attempt).get("source"))
    is_valid = _part(source.get("files")) and isinstance(source.get("script"), str | None)
    return source if is_valid else {}


def source_key(source: Mapping[str, Any]) -> str:
    """Return a hash that copies of the same bytes share."""
    if not source:
        return ""
    import hashlib  # Copying the files has loaded it.

    described = [source.get("script"), source["files"], *inputs_of(source)]
    return hashlib.sha256(orjson.dumps(described, option=orjson.OPT_SORT_KEYS)).hexdigest()[:24]


def inputs_of(source: Mapping[str, Any]) -> list[str]:
    """Name the files of a copy that count as code though no import reaches them."""
    names = source.get("inputs")
    return [name for name in source["files"] if name in names] if isinstance(names, list) else []


def packages_of(record: Record) -> dict[str, Any]:
    """Return the version of Python and of each imported package, in the latest attempt."""
    recorded = (provenance_of(record, each.number) for each in reversed(record.attempts))
    latest: Mapping[str, Any] = next(filter(None, recorded), {})
    versions = {"python": latest.get("python"), **_part(latest.get("packages"))}
    return {name: version for name, version in versions.items() if version}


def _part(value: object) -> Mapping[str, Any]:
    """A provenance is free-form, and people edit it."""
    return value if isinstance(value, dict) else {}
