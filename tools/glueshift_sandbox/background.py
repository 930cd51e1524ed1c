"""What Lambda's pollers and EventBridge's schedule do for a stack, in threads."""

import threading
import time
from collections.abc import Callable


class _Loop(threading.Thread):
    def __init__(self, work: Callable[[], object], pause: float) -> None:
        super().__init__(daemon=True)
        self.pause = pause
        self.ending = threading.Event()
        self._work = work
        self.start()

    def run(self) -> None:
        while not self.ending.wait(self.pause):
            self._work()


class Background:
    def __init__(self, poll: Callable[[], object], sweep: Callable[[], object]) -> None:
        self._poll = poll
        self._sweep = sweep
        self._pollers: list[_Loop] = []
        self._schedule: _Loop | None = None

    @property
    def started(self) -> bool:
        return self._schedule is not None

    def run(self, concurrency: int, sweep_interval: float) -> None:
        """Start, or change pace. Work in hand is finished, and an unchanged schedule keeps time."""
        while len(self._pollers) > concurrency:
            self._pollers.pop().ending.set()
        while len(self._pollers) < concurrency:
            self._pollers.append(_Loop(self._poll, 0))
        if self._schedule and self._schedule.pause == sweep_interval:
            return
        if self._schedule:
            self._schedule.ending.set()
        self._schedule = _Loop(self._sweep, sweep_interval)

    def stop(self) -> None:
        loops = [*self._pollers, self._schedule] if self._schedule else []
        self._pollers, self._schedule = [], None
        for loop in loops:
            loop.ending.set()
        deadline = time.monotonic() + 3
        for loop in loops:
            loop.join(max(0, deadline - time.monotonic()))
