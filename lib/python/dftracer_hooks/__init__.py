"""Hooks on imports. Every Python under `dftracer-ctl run` loads this, so it stays light."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def warn(message: str, error: Exception | None = None) -> None:
    """Writes one line. The job may have closed its stderr, or have none."""
    try:
        cause = "" if error is None else f": {type(error).__name__}: {error}"
        sys.stderr.write(f"dftracer: {' '.join((message + cause).split())[:400]}\n")
    except Exception:
        return


def _call(action: Callable[[], object], name: str) -> None:
    try:
        action()
    except Exception as error:
        warn(f"cannot hook {name}", error)


class _Loader:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        # A copy of a spec asks its new loader for attributes before that has any.
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for action in _Finder.waiting.pop(self._spec.name, ()):
            _call(action, self._spec.name)


class _Finder:
    waiting: dict[str, list[Callable[[], object]]] = {}
    # Another hook may search sys.meta_path in its turn. The module's import lock guards this.
    searching: set[str] = set()

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in cls.waiting or name in cls.searching:
            return None
        cls.searching.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in cls._others())
            spec = next(filter(None, specs), None)
        finally:
            cls.searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)
        return spec

    @staticmethod
    def _others() -> list[Any]:
        return [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]


def when_imported(name: str, action: Callable[[], object]) -> None:
    """Calls `action` once the program has imported the module, which this does not do for it."""
    if name in sys.modules:
        _call(action, name)
        return
    _Finder.waiting.setdefault(name, []).append(action)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def _install_markers() -> None:
    from . import markers

    markers.install()


def watch_markers() -> None:
    """The spellings are those of protocol/switches.h, which only the extension could ask."""
    enable = os.environ.get("DFTRACER_ENABLE", "").strip().lower()
    if os.environ.get("DFTRACER_RUN") == "1" or enable in ("1", "true", "yes", "y", "on"):
        when_imported("torch", _install_markers)
