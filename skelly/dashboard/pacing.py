"""When a project's work runs, so that no request waits long for another."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.concurrency import run_in_threadpool

from skelly.dashboard.live import LiveProject

_FRESH_S = 0.5
_UNPOLLED_S = 1.5
_POLL_PATIENCE_S = 2.0
_TURN_S = 0.25


class Pacer:
    """Makes one look at the trials serve all who ask, and gives answers their turns.

    Python's threads slow each other, so answers run one at a time. One that outlasts its turn goes
    on beside the next.
    """

    def __init__(self, live: LiveProject) -> None:
        self._live = live
        self._look: asyncio.Task[str] | None = None
        self._looked_at = -math.inf
        self._wants_all = True
        self._turn = asyncio.Lock()
        self._working: set[asyncio.Task[Any]] = set()

    def look_at_all(self) -> None:
        """Have the next request look at every trial, as when a page is loaded."""
        self._wants_all = True

    async def version(self) -> str | None:
        """Return the project's version, or None if finding it out is taking long."""
        look = self._look_unless_fresh(_FRESH_S)
        await asyncio.wait([look], timeout=_POLL_PATIENCE_S)
        return look.result() if look.done() else None

    async def run(
        self, work: Callable[[], bytes], is_abandoned: Callable[[], Awaitable[bool]]
    ) -> bytes:
        """Do some reading in its turn, unless by then nobody is waiting for it."""
        async with self._turn:
            # A look that finds a change must wait for a slow answer's read. The poll tells of it.
            is_due = self._wants_all or time.monotonic() - self._looked_at > _UNPOLLED_S
            if is_due and not self._working:
                await asyncio.shield(self._look_unless_fresh(_UNPOLLED_S))
            if await is_abandoned():
                return b""
            task = asyncio.create_task(run_in_threadpool(work))
            self._working.add(task)
            task.add_done_callback(self._working.discard)
            await asyncio.wait([task], timeout=_TURN_S)
        return await task

    def _look_unless_fresh(self, age_s: float) -> asyncio.Task[str]:
        is_due = self._wants_all or time.monotonic() - self._looked_at > age_s
        if self._look is None or (self._look.done() and is_due):
            self._look = asyncio.create_task(self._looking())
            # Whoever started it may have stopped waiting, and the next look will fail as well.
            self._look.add_done_callback(lambda look: look.cancelled() or look.exception())
        return self._look

    async def _looking(self) -> str:
        at_all_trials, self._wants_all = self._wants_all, False
        self._looked_at = -math.inf
        version = await run_in_threadpool(self._live.look, at_all_trials=at_all_trials)
        self._looked_at = time.monotonic()
        return version

    def expire(self) -> None:
        """Have the next request look again, as after an edit."""
        self._looked_at = -math.inf
