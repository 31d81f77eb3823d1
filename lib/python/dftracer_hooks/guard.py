"""Keeps our own failures out of the job: a hook that fails turns itself off, with one line."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from typing import Any, Callable, TypeVar

from . import warn

T = TypeVar("T")

OLDEST_TORCH = (2, 6)


def _torch_version() -> str:
    return str(getattr(sys.modules.get("torch"), "__version__", "without a version"))


def _torch_is_known() -> bool:
    numbers = re.match(r"(\d+)\.(\d+)", _torch_version())
    return numbers is not None and tuple(map(int, numbers.groups())) >= OLDEST_TORCH


@functools.cache
def _warn_of_unknown_torch() -> None:
    oldest = ".".join(map(str, OLDEST_TORCH))
    warn(
        f"PyTorch {_torch_version()} is not {oldest} or later, so its markers, operators and "
        "profiler events are not recorded"
    )


class Guard:
    """The switch of one hook into PyTorch. `loss` says what the job goes without once it is off."""

    def __init__(self, loss: str) -> None:
        self.loss = loss
        self.on = True
        self.undo: list[Callable[[], object]] = []

    def admits_torch(self) -> bool:
        """Whether the hook may run. A newer PyTorch is trusted until something fails."""
        if self.on and not _torch_is_known():
            self.turn_off(None)
        return self.on

    def turn_off(self, error: Exception | None) -> None:
        was_on, self.on = self.on, False
        # At the limit of recursion, or with no memory, even this can fail.
        with contextlib.suppress(Exception):
            while self.undo:
                self.undo.pop()()
            if was_on and _torch_is_known():
                warn(f"{self.loss} from here on, in PyTorch {_torch_version()}", error)
            elif was_on:
                _warn_of_unknown_torch()

    def __call__(self, function: Callable[..., T]) -> Callable[..., T | None]:
        """For a function that runs none of the job's work. It gives None once the hook is off."""

        @functools.wraps(function)
        def guarded(*arguments: Any) -> T | None:
            if self.on:
                try:
                    return function(*arguments)
                except Exception as error:
                    self.turn_off(error)
            return None

        return guarded
