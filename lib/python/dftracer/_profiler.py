"""The functions of DFTracer's native module, on which pydftracer's own Python also runs."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any, Optional, Union

from dftracer_hooks import warn, watch_markers
from dftracer_hooks.pairing import OpenRegions, callers

from . import _native
from ._env import DFTRACER_TIME_METRIC_ENV, TIME_METRIC
from ._tags import Tags, to_tag

__all__ = [
    "enter_event",
    "exit_event",
    "finalize",
    "get_config",
    "get_time",
    "initialize",
    "log_event",
    "log_metadata_event",
    "mark_used",
    "set_app_metadata_int",
    "set_app_metadata_string",
]

Path = Union[str, "os.PathLike[str]"]
Args = Optional[Mapping[str, Any]]

NS_PER_UNIT = {"NS": 1, "US": 10**3, "MS": 10**6, "SEC": 10**9}.get(TIME_METRIC, 10**3)
# Read once, so that a step of the wall clock between get_time and log_event moves no event.
_WALL_OFFSET_NS = time.time_ns() - time.monotonic_ns()
_entered: OpenRegions[_native.Level] = OpenRegions()


def _report_native_upstream() -> None:
    """Its extension is a file in our folder, which our package of the same name hides."""
    names = os.listdir(os.path.dirname(__file__))
    if any(name.startswith("dftracer.") and name.endswith(".so") for name in names):
        warn(
            "the `dftracer` distribution is installed beside dftracer-ebpf, and only dftracer-ebpf "
            "traces. Run `pip uninstall dftracer`, then install dftracer-ebpf again"
        )


def _upstream_intercepts_io() -> bool:
    try:
        with open("/proc/self/maps", "rb") as maps:
            mapped = maps.read()
    except OSError:
        return False
    return b"/libbrahma" in mapped and b"/libdftracer_preload" in mapped


def initialize(
    log_file: Path | None = None, data_dirs: Path | None = None, process_id: int | None = -1
) -> None:
    """`process_id` is accepted and unused: events carry the real pid."""
    with_io = not _upstream_intercepts_io()
    if not with_io:
        warn("DFTracer's own preload library is tracing I/O, so dftracer-ebpf records regions only")
    _native.initialize(os.fsencode(log_file or ""), os.fsencode(data_dirs or ""), with_io)


def finalize() -> None:
    _native.finalize()


def get_time() -> int:
    return (_native.now() + _WALL_OFFSET_NS) // NS_PER_UNIT if _native.recording() else 0


def get_config(key: str) -> str:
    return TIME_METRIC if key == DFTRACER_TIME_METRIC_ENV else os.environ.get(key, "")


def enter_event() -> None:
    if _native.recording():
        _entered.add(_native.Level(), callers())


def exit_event() -> None:
    if not _native.compiling() and (taken := _entered.take(callers())):
        taken[0].close()


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], int)


def log_event(
    name: str,
    cat: str,
    start_time: int,
    duration: int,
    int_args: Args = None,
    string_args: Args = None,
    float_args: Args = None,
) -> None:
    if not _native.recording():
        return
    tags: Tags = {}
    for args in (int_args, string_args, float_args):
        for key, value in (args or {}).items():
            tags[key] = (value[0], to_tag(value[1])[1]) if _is_pair(value) else to_tag(value)
    start = int(start_time * NS_PER_UNIT) - _WALL_OFFSET_NS
    end = start + int(max(duration, 0) * NS_PER_UNIT)
    # get_time gave 0 if nothing recorded then. The probe's own 0 has the same meaning.
    _native.emit(name, cat, max(start, 0), max(end, 0), max(_native.depth(), 1), tags)


def log_metadata_event(key: str, value: object) -> None:
    if _native.recording():
        _native.emit_metadata(key, value)


def set_app_metadata_int(key: str, value: int) -> None:
    _native.emit_app_metadata({key: (0, int(value))})


def set_app_metadata_string(key: str, value: str) -> None:
    _native.emit_app_metadata({key: (0, str(value))})


def mark_used(name: str) -> None:
    _native.mark_used(name)


_report_native_upstream()
# For a program that sets DFTRACER_ENABLE itself, or has us on its path without the .pth file.
watch_markers()
