"""Says what sort of wait each one is, from its call, its stack and what its thread did next."""

from __future__ import annotations

from .calls import KINDS, LOCK, Call, kind_of_call, usual_name
from .frames import RANK_THREADS
from .job import MARKED, MS, SECOND, Job, Thread, Wait

# The sorts, beside the KINDS of file calls.
CPU = "cpu"
MEMORY = "memory"
FILE_LOCK, MUTEX, GIL = "file lock", "mutex", "gil"
PAUSE = "pause"  # by its own choice
ACCELERATOR = "accelerator"
COLLECTIVE = "collective"
THREAD = "thread"  # for another thread or process, which may be unknown
OUTSIDE = "outside"  # for a program or host that was not recorded
NO_FILE = "no file"  # for a file to appear
STOPPED = "stopped"
UNCLEAR = "unclear"

CHILD_CALLS = ("wait4", "waitid", "rt_sigsuspend", "vfork", "clone", "clone3")
_SLEEP_CALLS = ("nanosleep", "clock_nanosleep", "pause", "rt_sigtimedwait", "restart_syscall")
_SELECT_CALLS = ("select", "pselect6")
_POLL_CALLS = ("poll", "ppoll", *_SELECT_CALLS)
MEMORY_CALLS = ("mmap", "munmap", "mremap", "brk", "madvise", "mprotect", "mlock")
# A thread that wakes a reader of these is the file system's, not a writer at the other end.
SERVED = ("fuse", "nfs", "lustre", "gpfs", "ceph", "cifs", "smb", "beegfs", "9p", "virtiofs")
# CPython asks for the GIL again after this long.
_SWITCH_INTERVAL = range(5 * MS, 5 * MS + MS // 3)
_LEAST_RETRIES = 3
_SORT_OF_TRAIT = {"file_lock": FILE_LOCK, "accelerator": ACCELERATOR, "collective": COLLECTIVE}


def classify(job: Job) -> None:
    for thread in job.threads.values():
        for wait in thread.waits:
            if wait.is_sleep and not wait.file and len(thread.calls):
                _name_file(thread, wait)
            wait.sort = sort_of(thread, wait)
            wait.endless = wait.unfinished
        sleeps = [wait for wait in thread.waits if wait.is_sleep]
        _tell_timers(sleeps)
        _mark_killed(thread, sleeps)
        _join_retries(thread, sleeps)


def _name_file(thread: Thread, wait: Wait) -> None:
    if kind_of_call(wait.call) and (call := thread.calls.around(wait.start, wait.end)):
        wait.file = call.file
    if wait.call in ("fault", None, *MEMORY_CALLS) and (call := _page_in_around(thread, wait)):
        wait.file = call.file


def _page_in_around(thread: Thread, wait: Wait) -> Call | None:
    call = thread.calls.around(wait.start, wait.end)
    return call if call and call.name == "page_in" else None


def sort_of(thread: Thread, wait: Wait, is_own_stack: bool = True) -> str:
    """The first rule that applies decides."""
    traits, call = wait.stack.traits, wait.call
    if not wait.is_sleep:
        return CPU
    if wait.stopped:
        return STOPPED
    if call == MARKED:
        return THREAD
    if call in (None, "fault"):
        return "read" if wait.file else MEMORY
    if call in ("flock", "fcntl") and not wait.uninterruptible:
        return FILE_LOCK
    if kind := _kind_of_file_wait(thread, wait):
        return kind
    if call in MEMORY_CALLS:
        return "read" if _page_in_around(thread, wait) else MEMORY
    if call == "futex" and (wait.for_gil or "gil" in traits or _looks_like_gil(thread, wait)):
        return GIL
    for trait, sort in _SORT_OF_TRAIT.items():
        if trait in traits:
            return sort
    if not wait.stack.has_python and wait.waker and RANK_THREADS.match(wait.waker.name):
        return COLLECTIVE
    # Arm has no `pause`, so there the C library polls nothing.
    if call in _SLEEP_CALLS or (call == "ppoll" and wait.stack.is_in_pause):
        return THREAD if "supervising" in traits else OUTSIDE if "network" in traits else PAUSE
    if call == "futex" and is_own_stack and "parallel" not in traits and wait.stack.takes_mutex:
        return MUTEX
    if wait.waker or call in CHILD_CALLS:
        return THREAD
    if wait.waker_kind in ("thread", "other") or wait.file or _is_remote(wait):
        return OUTSIDE
    if wait.object or traits & {"hand_off", "loader", "supervising", "parallel"}:
        return THREAD
    # Before 3.11, Python sleeps in a `select` on nothing.
    is_timer = call in _SELECT_CALLS or (call in _POLL_CALLS and not wait.unfinished)
    if is_timer and not wait.stack.is_plumbing:
        return PAUSE
    if wait.unfinished:
        return THREAD
    return PAUSE if call == "futex" and wait.waker_kind else UNCLEAR


def _is_remote(wait: Wait) -> bool:
    is_unix = (wait.peer or "/").startswith(("/", "@", "socket:"))
    return "network" in wait.stack.traits or not is_unix


def _kind_of_file_wait(thread: Thread, wait: Wait) -> str | None:
    kind = kind_of_call(wait.call)
    if not kind or wait.object:
        return None
    if wait.uninterruptible or (wait.file and (wait.file.fstype or "").startswith(SERVED)):
        return kind
    if not wait.file:
        return None if wait.waker else kind
    name = usual_name(wait.call or "")
    if name not in ("read", "write", "open"):
        return kind
    # On a local file system only a FIFO or a terminal makes these sleep so. Their reads and
    # writes are no recorded calls.
    is_unrecorded = name != "open" and not thread.calls.around(wait.start, wait.end)
    is_local = wait.file.fstype is not None or wait.file.path.startswith("/dev/")
    # An open that never returned has no known file system, unless the job has used that one.
    is_local |= name == "open" and wait.unfinished
    return None if is_local or wait.waker or (is_unrecorded and not wait.waker_kind) else kind


def _tell_timers(sleeps: list[Wait]) -> None:
    """An event loop's timeouts are whole milliseconds. Packets come at any time."""
    waits = [w for w in sleeps if w.sort == UNCLEAR and w.waker_kind == "interrupt"]
    lengths = [wait.end - wait.start for wait in waits]
    whole = sum(length % MS < MS // 4 + length // 1000 for length in lengths)
    if len(waits) >= 5 and whole >= 0.75 * len(waits):
        for wait in waits:
            wait.sort = PAUSE
    elif len(waits) >= 20 and whole <= 0.4 * len(waits):
        for wait in waits:
            wait.sort = OUTSIDE


def _looks_like_gil(thread: Thread, wait: Wait) -> bool:
    return (
        not wait.stack
        and wait.waker_kind == "interrupt"
        and wait.end - wait.start in _SWITCH_INTERVAL
        and len(thread.process.threads) > 1
        and thread.process.app.endswith(".py")
    )


def _mark_killed(thread: Thread, sleeps: list[Wait]) -> None:
    """A wait that ended because the job was killed did not get what it waited for."""
    process = thread.process
    if not process.has_failed:
        return
    for wait in reversed(sleeps):
        if wait.end < process.end - SECOND:
            return
        is_signal = process.signal or wait.waker_kind != "interrupt"
        from_outside = not wait.waker or process not in wait.waker.process.lineage()
        # The signal that kills a process comes to its other threads from the first.
        from_outside |= bool(process.signal) and wait.waker in process.threads
        if is_signal and from_outside and (wait is sleeps[-1] or wait.end - wait.start > SECOND):
            wait.waker = wait.waker_pid = wait.waker_kind = None
            wait.endless = wait.unfinished = True
            wait.sort = sort_of(thread, wait)


def _same_site(one: Wait, other: Wait) -> bool:
    return (
        one.call == other.call
        and (one.object == other.object or not one.object or not other.object)
        and (one.stack.site == other.stack.site or not one.stack or not other.stack)
    )


def _tried(thread: Thread, start: int, end: int) -> Call | None:
    """The call that failed in the span, if the thread did nothing else with files."""
    found = thread.calls.between(start, end)
    if not 0 < len(found) < 40:
        return None
    calls = [thread.calls[n] for n in found]
    failed = [call for call in calls if call.failed and call.file and call.name != "ioctl"]
    if locks := [call for call in failed if call.kind == LOCK]:
        return locks[-1]
    if not failed or any(KINDS[call.kind] != "metadata" for call in calls if call.kind < LOCK):
        return None
    return failed[-1]


def _is_idle(thread: Thread, before: Wait, until: int) -> bool:
    ran = until - before.end - thread.off_cpu.within(before.end, until)
    return ran < max(MS // 2, (before.end - before.start) // 10)


def _join_retries(thread: Thread, sleeps: list[Wait]) -> None:
    """A timeout that only leads to the same wait again is part of that wait."""
    run: list[Wait] = []
    for wait in sleeps:
        if wait.sort == GIL:
            continue
        if run and not (
            run[-1].waker_kind in ("interrupt", None)
            and _same_site(run[-1], wait)
            and _is_idle(thread, run[-1], wait.start)
        ):
            _settle(thread, run)
            run = []
        run.append(wait)
    if run:
        _settle(thread, run)


def _settle(thread: Thread, run: list[Wait]) -> None:
    last = run[-1]
    # The recording may stop between two tries.
    endless = last.endless or (
        len(run) > 1
        and (not thread.process.exit or thread.process.signal > 0)
        and _is_idle(thread, last, thread.end)
    )
    if last.sort in (*KINDS, MEMORY, ACCELERATOR):
        return
    if last.sort in (PAUSE, FILE_LOCK) and last.call != "futex":
        _settle_pauses(thread, run, endless)
        return
    if last.call != "futex" and len(run) > 1 and run[-2].sort == PAUSE and not last.object:
        # An event loop that only runs its timers.
        last.sort = PAUSE if last.unfinished else last.sort
        return
    if last.sort == PAUSE and endless:
        last.sort = THREAD
    for earlier, wait in zip(run[-2::-1], run[::-1]):
        if any(thread.calls.times(earlier.end, wait.start)[::2]):
            break
        earlier.sort, earlier.endless = last.sort, endless
        earlier.waker, earlier.waker_pid = last.waker, last.waker_pid
        earlier.stack = earlier.stack or last.stack
    last.endless = endless


def _settle_pauses(thread: Thread, run: list[Wait], endless: bool) -> None:
    """A pause after a call that failed is a wait for that call to succeed."""
    # A try may be slow, or lie before the recording.
    ends = [run[0].start - 2 * MS, *(wait.end for wait in run)]
    tries = [_tried(thread, since, wait.start) for since, wait in zip(ends, run)]
    failed = [call for call in tries if call]
    holder = run[-1].holder_pid
    if locks := [call for call in failed if call.kind == LOCK]:
        for wait, call in zip(run, tries):
            if call or len(locks) >= len(run) - 1 > 0:
                wait.sort, wait.file = FILE_LOCK, (call or locks[0]).file
    elif len(failed) >= max(_LEAST_RETRIES, len(run) - 1) and len({c.file for c in failed}) == 1:
        after = [thread.calls[n] for n in thread.calls.between(ends[-1], ends[-1] + 5 * MS)]
        if endless or any(call.file == failed[0].file and not call.failed for call in after):
            is_lock = failed[0].name in ("mkdir", "link", "symlink") or (
                failed[0].file is not None and failed[0].file.path.endswith((".lock", ".lck"))
            )
            for wait in run:
                wait.sort, wait.file = FILE_LOCK if is_lock else NO_FILE, failed[0].file
    for wait in run:
        if wait.sort != PAUSE:
            wait.endless, wait.holder_pid = endless, holder
