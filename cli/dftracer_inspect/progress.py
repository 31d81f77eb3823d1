"""Progress on stderr, shown only once work has proved to be long."""

from __future__ import annotations

import sys
import threading
import time

TERMINAL_SECONDS = 1.0
LOG_SECONDS = 10.0


class Progress:
    """Rewrites one line on a terminal, and prints a line now and then to a log.

    It ticks from a thread of its own, since a single query can take minutes.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self._began = time.monotonic()
        self._stage, self._done, self._total = "", 0, 0
        self._stop = threading.Event()
        self._ticker: threading.Thread | None = None

    def stage(self, name: str, total: int = 0) -> None:
        self._stage, self._done, self._total = name, 0, total
        if self._enabled and not self._ticker:
            self._stop.clear()
            ticker = threading.Thread(target=self._tick, daemon=True)
            ticker.start()
            self._ticker = ticker

    def advance(self, amount: int) -> None:
        self._done += amount

    def clear(self) -> None:
        """Stays silent until the next stage, so that results can be printed."""
        if self._ticker:
            self._stop.set()
            self._ticker.join()
            self._ticker = None

    def _tick(self) -> None:
        terminal, line = sys.stderr.isatty(), ""
        while not self._stop.wait(TERMINAL_SECONDS if terminal else LOG_SECONDS):
            share = f" {min(self._done / total, 1):.0%}" if (total := self._total) else ""
            line = (
                f"dftracer-inspect: {self._stage}{share} ({time.monotonic() - self._began:.0f} s)"
            )
            print(
                f"\r\x1b[K{line}" if terminal else f"{line}\n", end="", file=sys.stderr, flush=True
            )
        if terminal and line:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
