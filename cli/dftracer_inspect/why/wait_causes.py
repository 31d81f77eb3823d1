"""The causes that are waits for others, in words: what it is, and what would help."""

from __future__ import annotations

import re
import signal

from . import waiting
from .calls import KINDS, usual_name
from .charges import ENDED, RUNNING, Charge, Link, commonest, total
from .evidence import Evidence, at_code, best_stack, duration, how_it_ended, in_library
from .files import file_use
from .frames import IMPORT, NO_STACK, SAVE
from .job import Thread, Wait

_TRACER = "the tracer"
_TRACERS_SOCKET = re.compile(r"^@dftracerd/|/dftracerd\.sock$")
_DOING = {
    "read": "reads",
    "metadata": "looks up",
    "write": "writes",
    IMPORT: "imports",
    SAVE: "saves",
    waiting.PAUSE: "sleeps",
    waiting.ACCELERATOR: "waits for an accelerator",
    waiting.MUTEX: "waits for a mutex",
    waiting.FILE_LOCK: "waits for a file lock",
    waiting.GIL: "waits for the interpreter lock",
    waiting.COLLECTIVE: "waits for other ranks",
    waiting.MEMORY: "waits for memory",
    waiting.STOPPED: "is stopped",
    waiting.NO_FILE: "polls for a file",
}


def _target(wait: Wait | None) -> str | None:
    if wait and wait.file:
        return wait.file.path
    target = (wait.peer or wait.object) if wait else None
    return _TRACER if target and _TRACERS_SOCKET.search(target) else target


def _doing(seen: Evidence, charges: list[Charge]) -> str:
    """What the thread that was waited for did, as a verb and its place."""

    def state_of(charge: Charge) -> str:
        return RUNNING if charge.state == waiting.CPU else charge.state

    state = commonest(charges, state_of) or RUNNING
    charges = [charge for charge in charges if state_of(charge) == state]
    stack = best_stack(charges)
    if state in KINDS:
        doing = f"{_DOING[state]} {file_use(seen.job, charges, (state,)).label or 'files'}"
    elif state == ENDED:
        doing = how_it_ended(charges[0].thread.process)
    elif state == RUNNING and charges[0].thread.process.has_mpi and not seen.job.has_waits:
        doing = "is outside MPI and file calls"
    elif state == RUNNING:
        doing = _DOING.get(stack.activity or "", "computes") + in_library(stack)
    else:
        target = _target(commonest(charges, lambda charge: charge.wait))
        doing = _DOING.get(state, "waits") + (f" ({target})" if target else "")
    return doing + at_code(stack)


def _lock_wait(charge: Charge) -> Link:
    return charge.route.lock or Link(charge.thread, charge.wait or Wait(charge.start, charge.end))


def _holder(charge: Charge) -> Thread:
    links = charge.route.links
    after = links[links.index(_lock_wait(charge)) + 1 :]
    return after[0].thread if after else charge.thread


def _held(seen: Evidence) -> tuple[Link, list[Charge]]:
    """The commonest wait for a lock, and what its holder did."""

    def site(charge: Charge) -> object:
        wait = _lock_wait(charge).wait
        return wait.sort, wait.stack.site

    main_site = commonest(seen.charges, site)
    here = [charge for charge in seen.charges if site(charge) == main_site]
    link = commonest(here, _lock_wait) or _lock_wait(here[0])
    held = [charge for charge in here if charge.route.lock]
    holder = commonest(held, _holder)
    held = [charge for charge in held if _holder(charge) is holder]
    seen.blame(link.thread)
    seen.cause.holder_pid = link.wait.holder_pid or link.wait.waker_pid
    if holder:
        seen.cause.holder_pid = holder.process.pid
    seen.where = f"{seen.name_of(link.thread)} waits{at_code(link.wait.stack)}"
    seen.stack = best_stack(held) or link.wait.stack
    return link, held


def _holder_does(seen: Evidence, held: list[Charge]) -> str:
    holder = _holder(held[0])
    last = commonest(held, lambda charge: charge.thread) or holder
    onward = "" if last is holder else f"waits for {seen.name_of(last)}, which "
    doing = _doing(seen, [charge for charge in held if charge.thread is last])
    return f"{seen.name_of(holder)}, which {onward}{doing}"


def lock(seen: Evidence) -> tuple[str, str]:
    link, held = _held(seen)
    wait, is_mutex = link.wait, link.wait.sort == waiting.MUTEX
    seen.cause.file = wait.file.path if wait.file else None
    name = "a mutex" if is_mutex else f"the lock on {seen.cause.file or 'a file'}"
    if held:
        is_sure = wait.waker or wait.holder_pid or not is_mutex
        what = f"{name}, {'held' if is_sure else 'probably held'} by {_holder_does(seen, held)}"
    elif seen.cause.holder_pid:
        what = f"{name}, held by pid {seen.cause.holder_pid}, which is not in this trace"
    else:
        what = f"{name}, whose holder is not in this trace"
    if not seen.is_stall:
        return what, "Hold the lock for less time, or give each of its users a lock of its own."
    last = commonest(held, lambda charge: charge.wait)
    if last and last.sort in (waiting.MUTEX, waiting.FILE_LOCK):
        return f"a deadlock: {what}", "Take the locks in the same order everywhere."
    if seen.cause.holder_pid:
        return what, "Make the holder release the lock, or end it."
    if not is_mutex:
        return what, "Find the holder with lslocks on each host, or remove a stale lock file."
    if link.thread.process.is_worker:
        return (
            "a mutex that no thread of this worker holds: it was probably held at the fork",
            "Start workers with spawn or forkserver, or fork before any thread starts.",
        )
    return (
        "a mutex that no other thread is about to release",
        "Look for a path that takes it twice, or never releases it.",
    )


def gil(seen: Evidence) -> tuple[str, str]:
    _, held = _held(seen)
    return (
        "Python's interpreter lock" + (f", held by {_holder_does(seen, held)}" if held else ""),
        "Move that thread's work to another process, or into code that releases the lock.",
    )


def peer(seen: Evidence) -> tuple[str, str]:
    def awaited(charge: Charge) -> Thread | None:
        has_work = charge.state in (RUNNING, ENDED, waiting.PAUSE, waiting.ACCELERATOR)
        if not has_work and not (charge.route.foreign and charge.state != waiting.COLLECTIVE):
            return None
        return seen.roles.rank_of(charge.thread) or charge.thread

    other = commonest(seen.charges, awaited)
    if other and seen.part(awaited) >= 0.4:
        return _for_recorded(seen, other, [c for c in seen.charges if awaited(c) is other])
    state = commonest(seen.charges, lambda charge: charge.state)
    here = [charge for charge in seen.charges if charge.state == state]
    seen.stack = best_stack(here)
    if state == waiting.COLLECTIVE:
        return _all_in_collectives(seen)
    return _for_unrecorded(seen, state, commonest(here, lambda charge: charge.wait))


def _for_recorded(seen: Evidence, other: Thread, theirs: list[Charge]) -> tuple[str, str]:
    seen.blame(other)
    seen.stack = best_stack(theirs)
    what = f"waiting for {seen.name_of(other)}, which {_doing(seen, theirs)}"
    link = commonest(theirs, lambda c: c.first_wait or next(iter(c.route.links), None))
    stack = link.wait.stack if link else NO_STACK
    if other not in seen.roles.ranks:
        seen.where = f"{seen.name_of(link.thread)} waits{at_code(stack)}" if link else ""
        if seen.is_stall:
            return what, "Find out why it does not go on."
        return what, "Speed that up, or run it alongside the job's own work."
    seen.where = f"{seen.ranks_waiting()}{in_library(stack)}{at_code(stack)}"
    if seen.is_stall:
        return what, "Make every rank take as many steps, and make the same collective calls."
    if len(seen.roles.ranks) > 2 and total(theirs) < seen.ns / 2:
        what += "; at other times other ranks are last"
    return what, "Even out the work between the ranks, or look at that rank's host."


def _last_link(charge: Charge) -> Link | None:
    """The last wait on the way that is at a line of the user's, if there is one."""
    links = charge.route.links[::-1]
    return next((link for link in links if link.wait.stack.code), next(iter(links), None))


def _for_unrecorded(seen: Evidence, state: str | None, wait: Wait | None) -> tuple[str, str]:
    seen.cause.file = wait.file.path if wait and wait.file else None
    if state == waiting.NO_FILE:
        return f"polling for {seen.cause.file}, which is not there", "Look at what should make it."
    if state == waiting.STOPPED:
        return "stopped by a signal or a debugger", f"Let it go on: kill -CONT {seen.cause.pid}."
    if wait and wait.file and wait.unfinished and usual_name(wait.call or "") == "open":
        what = f"open of {wait.file.path} does not return: it is a FIFO with no other end"
        if wait.file.fstype:
            return what, "Start the program that should open the other end."
        return (
            f"{what}, or on a mount that the job had not used and that does not answer",
            "Start the FIFO's other end, or look at that file system's server.",
        )
    pid, target = wait and wait.waker_pid, _target(wait)
    link = commonest(seen.charges, _last_link)
    if state == waiting.THREAD and not pid and link and not link.thread.process.is_launcher:
        seen.where = f"{seen.name_of(link.thread)} waits for it{at_code(link.wait.stack)}"
        if wait and wait.pushes:
            return (
                f"{seen.name_of(seen.busiest)} cannot write to {target or 'a queue'}, which is "
                f"full{at_code(seen.stack)}",
                "Take all its output before you wait for it to end.",
            )
        on = f"on {target}" if target else "for another thread"
        return (
            f"probably a cycle: {seen.name_of(seen.busiest)} waits {on}{at_code(seen.stack)}",
            "Look at what each expects of the other: dftracer-ctl stacks shows them all.",
        )
    if state == waiting.THREAD and not pid:
        return (
            f"waiting {f'on {target}' if target else 'for a thread'}, but no other is at work",
            "Look for one that ended early, or that is not recorded.",
        )
    if target == _TRACER:
        return (
            "waiting for the tracer itself, as the job's wrappers or regions connect to it",
            "Nothing in the job needs to change: this wait is there only while it is traced.",
        )
    end = f"pid {pid} at the other end" if pid else "the other end"
    what = f"waiting on {target or 'the network'}: {end} is not in this trace"
    if seen.is_stall:
        return what, "Look at the other end, and wait with a timeout."
    return what, "Speed up the other end, or ask it for more at once, or ahead of need."


def _all_in_collectives(seen: Evidence) -> tuple[str, str]:
    call = in_library(seen.stack) or " in a collective"
    # No rank is to blame.
    seen.cause.rank, seen.where = None, at_code(seen.stack).removeprefix(", ")
    if not seen.roles.ranks:
        return (
            f"waiting{call} for ranks that are not in this trace",
            "Record all ranks, to see which is last.",
        )
    if seen.is_stall:
        return (
            f"every recorded rank waits{call}, or in another collective",
            "Check that all ranks make the same calls in the same order, and that none is missing.",
        )
    if call.endswith(("MPI_Init", "MPI_Init_thread", "MPI_Finalize")):
        return (
            f"starting or ending MPI{call}",
            "Do more work in each launch, since this time does not grow with the work.",
        )
    return (
        f"exchanging data between the ranks{call}",
        "Send less, or less often, or overlap it with computing.",
    )


def worker_death(seen: Evidence) -> tuple[str, str]:
    dead = commonest(seen.charges, lambda charge: charge.thread if charge.state == ENDED else None)
    if not dead:
        seen.where, seen.cause.pid = (
            f"{seen.name_of(seen.busiest)} waits{at_code(seen.stack)}",
            None,
        )
        return (
            "no worker is at work on the result that it waits for, so one has probably died",
            "Look in the job's log and in dmesg for why, and wait with a timeout.",
        )
    seen.blame(dead)
    stacks = [(sample.time, sample.stack) for sample in dead.samples]
    stacks += [(wait.end, wait.stack) for wait in dead.waits]
    stacks.sort(key=lambda pair: pair[0])
    seen.stack = next((stack for _, stack in reversed(stacks) if stack.code), NO_STACK)
    process = dead.process
    link = commonest(seen.charges, lambda charge: charge.first_wait)
    seen.where = (
        f"{seen.name_of(link.thread)} waits for it{at_code(link.wait.stack)}" if link else ""
    )
    what = f"{seen.name_of(dead)} {how_it_ended(process)} at {duration(process.end)}"
    what += f"; it was last seen at {seen.stack.code}" if seen.stack.code else ""
    if process.exit and process.exit.for_memory:
        return what, "Give the job more memory, or fewer workers."
    if process.signal == signal.SIGBUS:
        return what, "Check that /dev/shm has room, and that no mapped file was cut short."
    return what, "Look in the job's log for why it died."
