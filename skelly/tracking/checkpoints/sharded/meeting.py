"""Ranks that do something in steps, and all learn of it when one fails, is missing or has died.

They talk through the process group's key-value store. A collective would hang if a rank stayed
away, spoil the group once it timed out, and clash with training's own if a thread called it.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from skelly.errors import ErrorKind, SkellyError
from skelly.folder import liveness
from skelly.folder.record import Process
from skelly.tracking import ranks
from skelly.tracking.process import groups

# Until ranks have met for a purpose, one that stays away more likely never comes than is slow.
_FIRST_WAIT_S = 60.0
_FAREWELL_S = 5.0
_LOOK_INTERVAL_S = 0.25
_POLL_S = (0.0005, 0.02)
_VALUE_BYTES = 2**22  # The store takes at most twice this in one value.
_CALL = "call"

_T = TypeVar("_T")


class Excused(Exception):
    """Rank 0 has done without the others."""


class _Failure(NamedTuple):
    message: str
    kind: ErrorKind | None  # None if the others are excused.


class _Call(NamedTuple):
    """Rank 0's latest word. A store can outlive a launch, so it says when it was given.

    Attributes:
        token: Names the meeting that waits for ranks, or ended without them; else it is empty.
        processes: Those of the ranks, as far as they are known.
        met_for: The purposes for which all ranks have come before.
    """

    token: str
    subject: str
    at: float
    processes: dict[int, Process]
    met_for: frozenset[str]


class _Board:
    """Objects in the store. No call blocks, since the connection is shared with torch."""

    def __init__(self) -> None:
        store = groups.default_store()
        self.timeout_s: float = store.timeout.total_seconds()
        self._store = sys.modules[groups.MODULE].PrefixStore("skelly", store)

    def has(self, key: str) -> bool:
        return bool(self._store.check([key]))

    def get(self, key: str, *, remove: bool = False) -> Any:
        if not self.has(key):
            return None
        head = pickle.loads(self._store.get(key))
        pieces = [f"{key}/{start}" for start in head["starts"]]
        data = b"".join([head["data"], *map(self._store.get, pieces)])
        if remove:
            with contextlib.suppress(RuntimeError):  # Rank 0 may take the store down on seeing it.
                for each in (*pieces, key):
                    self._store.delete_key(each)
        return pickle.loads(data)

    def set(self, key: str, value: Any) -> None:
        data: Any = pickle.dumps(value)
        starts = range(_VALUE_BYTES, len(data), _VALUE_BYTES)
        for start in starts:
            self._store.set(f"{key}/{start}", data[start : start + _VALUE_BYTES])
        head: Any = pickle.dumps({"data": data[:_VALUE_BYTES], "starts": starts})
        self._store.set(key, head)


class Meeting:
    """One save or restore. Each rank makes one, and takes the same steps inside `attending`.

    Without a process group, the steps are plain calls.

    Args:
        purpose: The name of the function that the script called.
        detail: What else the ranks must agree on.
    """

    def __init__(self, purpose: str, detail: str = "") -> None:
        group = ranks.group()
        self.rank: int = 0 if group is None else group.rank()
        self.size: int = 1 if group is None else group.size()
        self._purpose, self._subject = purpose, f"{purpose}({detail})"
        self._others = range(1, self.size)
        if self.size > 1:
            self._board = _Board()
        self._token, self._steps = "", 0
        self._processes: dict[int, Process] = {}
        self._present: list[int] = []
        self._is_over = False

    def step(
        self, work: Callable[[], Any], decide: Callable[[list[Any]], list[Any]] | None = None
    ) -> Any:
        """Work on each rank, and return the answer that rank 0 makes for it of all the results.

        If any of that raises, every rank does.
        """
        if self.size == 1:
            return decide([work()])[0] if decide else work()
        error: Exception | None = None
        try:
            result = work()
        except Exception as raised:  # noqa: BLE001 - raised below, once the others know
            error, result = raised, self._failure_of(raised)
        self._steps += 1
        try:
            answer = self._lead(result, decide) if self.rank == 0 else self._follow(result)
        except SkellyError:
            if error is None:
                raise
        if error is not None:
            raise error
        return answer

    def from_first(self, find: Callable[[], _T]) -> _T:
        """Return on every rank what rank 0 finds."""
        found: _T = self.step(lambda: None, lambda _: [find()] * self.size)
        return found

    @contextlib.contextmanager
    def attending(self, *, to_the_end: bool = True) -> Iterator[None]:
        """Tell the others if this rank leaves by an exception, even by Ctrl-C."""
        try:
            yield
        except BaseException as error:
            if self._token and not self._is_over:
                with contextlib.suppress(RuntimeError):
                    self._end(self._failure_of(error))
            self._see_off("heard")
            raise
        if to_the_end:
            self._see_off("answer")

    def excuse(self) -> None:
        """As rank 0, let any rank that comes go at once."""
        if self.size > 1:
            self._token = os.urandom(8).hex()
            self._end(_Failure("", None))
            self._announce(self._token, self._last_call().met_for)

    def _lead(self, result: Any, decide: Callable[[list[Any]], list[Any]] | None) -> Any:
        with self._reaching():
            results = [result, *(self._convene() if self._steps == 1 else self._collect())]
        if failure := next((each for each in results if isinstance(each, _Failure)), None):
            raise self._end(failure)
        answers = decide(results) if decide else [None] * self.size
        with self._reaching():
            for rank in self._others:
                self._board.set(self._key("answer", rank), [answers[rank]])
        return answers[0]

    def _convene(self) -> list[Any]:
        met_for = self._last_call().met_for
        self._token = os.urandom(8).hex()
        self._announce(self._token, met_for)
        limit_s = self._board.timeout_s
        arrivals = self._collect(
            limit_s if self._purpose in met_for else min(limit_s, _FIRST_WAIT_S)
        )
        for rank, (subject, process, _) in enumerate(arrivals, start=1):
            self._processes[rank] = process
            if subject != self._subject:
                raise self._end(
                    _Failure(
                        f"Rank 0 called {self._subject}, and rank {rank} {subject}. With sharded "
                        "state, every rank must make the same calls.",
                        "conflict",
                    )
                )
        self._announce("", met_for | {self._purpose})
        return [result for *_, result in arrivals]

    def _last_call(self) -> _Call:
        own = liveness.this_process()
        call = self._board.get(_CALL)
        if call is None or call.processes[0] != own:
            call = _Call("", "", 0.0, {0: own}, frozenset())
        self._processes = call.processes
        return call  # type: ignore[no-any-return]

    def _announce(self, token: str, met_for: frozenset[str]) -> None:
        self._processes[0] = liveness.this_process()
        self._board.set(_CALL, _Call(token, self._subject, time.time(), self._processes, met_for))

    def _collect(self, limit_s: float | None = None) -> list[Any]:
        results: dict[int, Any] = {}
        missing = list(self._others)
        for _ in self._waiting(lambda: missing, limit_s or self._board.timeout_s):
            for rank in missing:
                if (sent := self._board.get(self._key("result", rank), remove=True)) is not None:
                    results[rank] = sent[0]
            self._present = sorted({*self._present, *results})
            if not (missing := [rank for rank in missing if rank not in results]):
                break
        return [results[rank] for rank in self._others]

    def _follow(self, result: Any) -> Any:
        with self._reaching():
            is_first = self._steps == 1
            if not is_first:
                self._board.set(self._key("result", self.rank), [result])
            # Longer than rank 0 waits, which knows who is missing.
            for _ in self._waiting(lambda: [0], self._board.timeout_s + _FAREWELL_S):
                if is_first:
                    self._answer_call((self._subject, liveness.this_process(), result))
                if not self._token:
                    continue
                if sent := self._board.get(self._key("answer", self.rank), remove=True):
                    break
                self._heed_end()
        return sent[0]

    def _answer_call(self, arrival: Any) -> None:
        call = self._board.get(_CALL)
        if call is None or (self._token and call.token == self._token):
            return
        is_of_this_launch = call.at >= liveness.started_at()
        self._processes = call.processes if is_of_this_launch else {}
        if not call.token:
            return
        if not self._board.has(f"{call.token}/end"):
            self._token = call.token
            self._board.set(self._key("result", self.rank), [arrival])
            return
        is_meant = is_of_this_launch and call.subject == self._subject
        if is_meant and not self._board.has(f"{call.token}/heard/{self.rank}"):
            self._token = call.token  # This rank is late.

    def _waiting(self, awaited: Callable[[], Iterable[int]], limit_s: float) -> Iterator[None]:
        began = looked = time.monotonic()
        while True:
            yield
            now = time.monotonic()
            if now - looked >= _LOOK_INTERVAL_S:
                looked = now
                dead = [r for r in awaited() if liveness.is_alive(self._processes.get(r)) is False]
                self._heed_end()
                if dead:
                    yield  # It may have had its say just before it ended.
                    message = f"Rank {dead[0]} has died, so {self._subject} cannot be completed."
                    raise self._end(_Failure(message, "external"))
            if now - began > limit_s:
                raise self._end(self._absence(list(awaited()), limit_s))
            time.sleep(min(max(_POLL_S[0], (now - began) / 10), _POLL_S[1]))

    def _absence(self, missing: list[int], limit_s: float) -> _Failure:
        who = f"Rank {missing[0]}" + (f" and {len(missing) - 1} more" if missing[1:] else "")
        if self._steps > 1:
            return _Failure(
                f"{who} did not get through {self._subject} in {limit_s:.0f} s. If the disk is "
                "that slow, give init_process_group a longer timeout.",
                "external",
            )
        return _Failure(
            f"{who} did not call {self._subject} within {limit_s:.0f} s. Each rank holds a part of "
            "sharded state, so call it on every rank, and not under `if rank == 0`. If a rank is "
            "only slow, call torch.distributed.barrier() first.",
            "conflict",
        )

    def _heed_end(self) -> None:
        if self._token and (failure := self._board.get(f"{self._token}/end")) is not None:
            raise self._hear(failure)

    def _end(self, failure: _Failure) -> Exception:
        if self._token:
            self._board.set(f"{self._token}/end", failure)
        return self._hear(failure)

    def _hear(self, failure: _Failure) -> Exception:
        self._is_over = True
        if self._token and self.rank > 0:
            self._board.set(f"{self._token}/heard/{self.rank}", True)
        return SkellyError(failure.message, kind=failure.kind) if failure.kind else Excused()

    def _see_off(self, sign: str) -> None:
        """Rank 0's process may hold the store, so it must not end before the others read."""
        deadline = time.monotonic() + _FAREWELL_S
        with contextlib.suppress(RuntimeError):
            for rank in self._present:
                while time.monotonic() < deadline and not self._has_read(sign, rank):
                    time.sleep(_POLL_S[0])

    def _has_read(self, sign: str, rank: int) -> bool:
        if liveness.is_alive(self._processes.get(rank)) is False:
            return True
        if sign == "heard":
            return self._board.has(f"{self._token}/heard/{rank}")
        return not self._board.has(self._key("answer", rank))

    def _key(self, kind: str, rank: int) -> str:
        return f"{self._token}/{self._steps}/{kind}/{rank}"

    def _failure_of(self, error: BaseException) -> _Failure:
        where = f"{self._subject} failed on rank {self.rank}"
        if isinstance(error, SkellyError):
            return _Failure(f"{where}: {error}", error.kind)
        return _Failure(f"{where}: {error!r}", "io" if isinstance(error, OSError) else "external")

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self._is_over = True
            raise SkellyError(
                f"Rank {self.rank} lost the other ranks in {self._subject}, most likely because "
                f"rank 0 has died: {str(error).splitlines()[0]}",
                kind="external",
            ) from None
