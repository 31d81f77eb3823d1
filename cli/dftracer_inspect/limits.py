"""The resource limits that a login node may set, and how to recognise having reached one."""

from __future__ import annotations

import errno
import resource

from .units import size

MEMORY_LIMITS = {
    resource.RLIMIT_AS: "address space (ulimit -v)",
    resource.RLIMIT_DATA: "data (ulimit -d)",
}
# Below these the libraries end the process while they load, with no error to catch.
LEAST = {resource.RLIMIT_AS: 512 << 20, resource.RLIMIT_DATA: 256 << 20}
# Below this no trace can be read, and DuckDB's threads may end the process in the same way.
LEAST_FOR_DATABASE = 768 << 20


def _memory_limits() -> dict[int, int]:
    limits = {kind: resource.getrlimit(kind)[0] for kind in MEMORY_LIMITS}
    return {kind: limit for kind, limit in limits.items() if limit != resource.RLIM_INFINITY}


def memory_within_limits(wanted: int) -> int:
    """Libraries and threads reserve far more than they use, so half of a limit is left to them."""
    return min([wanted, *(limit // 2 for limit in _memory_limits().values())])


def too_little_to_start() -> bool:
    return any(limit < LEAST[kind] for kind, limit in _memory_limits().items())


def too_little_for_database() -> bool:
    return _memory_limits().get(resource.RLIMIT_AS, LEAST_FOR_DATABASE) < LEAST_FOR_DATABASE


def name_memory_limits() -> str | None:
    named = [f"{size(limit)} of {MEMORY_LIMITS[kind]}" for kind, limit in _memory_limits().items()]
    if not named:
        return None
    return (
        f"this process is limited to {' and '.join(named)}. "
        "Raise the limit, or run on a node without it"
    )


def explain(error: BaseException) -> str | None:
    """Names the limit behind an error, if running out of memory or threads can cause it."""
    limits = name_memory_limits()
    if isinstance(error, RuntimeError) and "start new thread" in str(error):
        return f"cannot start a thread: {limits or 'check the limit on processes (ulimit -u)'}"
    if (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (limits and isinstance(error, (ImportError, SystemError)))
    ):
        return f"out of memory: {limits}" if limits else "out of memory"
    return None
