"""Puts each cause in words: what it is, who and where, and what would help."""

from __future__ import annotations

import math
import signal
from collections.abc import Callable
from functools import cached_property

from .. import units
from ..units import plural
from . import waiting
from .calls import KINDS, usual_name
from .cpus import Room, listed, room_of
from .files import FileUse, file_use
from .frames import IMPORT, LOAD, NO_STACK, SAVE, Stack
from .job import MS, SECOND, Process, Thread
from .path import ENDED, RUNNING, Charge, Link, commonest, total, weigh
from .periods import is_stuck
from .result import LEAST_CAUSE, OWN_WORK, UNKNOWN, Cause, Period, Steps
from .roles import Roles

_SMALL_CALL = 32 << 10
_SLOW_CALL = MS
_SYNCS = ("fsync", "fdatasync", "sync", "msync")
_NETWORK = ("nfs", "lustre", "gpfs", "ceph", "cifs", "smb", "beegfs", "fuse", "9p")


def duration(ns: float) -> str:
    return units.seconds(ns / SECOND)


def describe_period(name: str, charges: list[Charge], roles: Roles, steps: Steps | None) -> Period:
    whole = total(charges)
    time = {kind: ns / whole for kind, ns in weigh(charges, lambda charge: charge.kind)}
    causes = [
        _Writer(kind, charges, roles, steps, name == "stall").write()
        for kind, share in time.items()
        if kind not in (OWN_WORK, UNKNOWN) and share >= LEAST_CAUSE
    ]
    start = charges[0].at
    return Period(name, start / SECOND, (start + whole) / SECOND, {OWN_WORK: 0.0, **time}, causes)


def how_it_ended(process: Process) -> str:
    ended = process.exit or {}
    if ended.get("oom_killed"):
        return "was killed for lack of memory"
    if number := ended.get("signal"):
        names = {known.value: known.name for known in signal.Signals}
        return f"was killed by {names.get(number, f'signal {number}') if isinstance(number, int) else 'a signal'}"
    return f"exited with status {ended.get('status', 0)}" if process.exit else "is gone"


def _best_stack(charges: list[Charge]) -> Stack:
    """The commonest stack at the commonest line of the user's."""
    code = commonest(charges, lambda charge: charge.stack.code)
    at_code = [charge for charge in charges if charge.stack.code == code]
    if code and total(at_code) < total(c for c in charges if c.stack) / 10:
        at_code = charges
    return commonest(at_code, lambda charge: charge.stack) or NO_STACK


def _at(stack: Stack) -> str:
    return f", at {stack.code}" if stack.code else ""


def _in_library(stack: Stack) -> str:
    return f" in {stack.callee.function}" if stack.callee else ""


class _Writer:
    def __init__(
        self, kind: str, period: list[Charge], roles: Roles, steps: Steps | None, is_stall: bool
    ):
        self.kind, self.period, self.roles, self.steps = kind, period, roles, steps
        self.job, self.is_stall = roles.job, is_stall
        self.charges = [charge for charge in period if charge.kind == kind]
        self.ns, self.whole = total(self.charges), total(period)
        self.start = period[0].at
        self.threads = [thread for thread, _ in weigh(self.charges, lambda c: c.thread)]
        self.stack = _best_stack(self.charges)
        process = self.threads[0].process
        self.cause = Cause(kind, self.ns / self.whole, self.ns / SECOND, "", "", process.host)
        self.cause.pid, self.cause.rank = process.pid, roles.number_of(self.threads[0])
        # Where the place of the cause is not that of its largest part.
        self.where: str | None = None

    def write(self) -> Cause:
        writers: dict[str, Callable[[], tuple[str, str]]] = {
            "read": self._read,
            "metadata": self._metadata,
            "write": self._write,
            "checkpoint": self._checkpoint,
            "loader_cpu": self._loader_cpu,
            "worker_start": self._worker_start,
            "imports": self._imports,
            "cpu_contention": self._cpu_contention,
            "lock": self._lock,
            "gil": self._gil,
            "gc": self._gc,
            "peer": self._peer,
            "memory": self._memory,
            "worker_death": self._worker_death,
        }
        is_dead_mount = self.is_stall and self._part(lambda c: c.state in KINDS) > 0.5
        what, remedy = self._dead_mount() if is_dead_mount else writers[self.kind]()
        cause = self.cause
        cause.lines = [what, self._who() + _at(self.stack) if self.where is None else self.where]
        cause.lines = [line for line in cause.lines + self._waiters() if line]
        cause.evidence = "; ".join(cause.lines)
        cause.stack = self.stack.text or None
        cause.code = str(self.stack.code) if self.stack.code else None
        cause.remedy = remedy if self.is_stall else f"{remedy} {self._gain()}"
        return cause

    def _gain(self) -> str:
        if self.cause.share > 0.95:
            return f"That could save at most {duration(self.ns)} of {duration(self.whole)}."
        return f"At best that is {1 / (1 - self.cause.share):.{1 + (self.cause.share < 0.2)}f} times as fast."

    def _part(self, test: Callable[[Charge], object]) -> float:
        return total(filter(test, self.charges)) / self.ns

    def _name(self, thread: Thread) -> str:
        process, rank = thread.process, self.roles.rank_of(thread)
        number = self.roles.number_of(thread) if rank else None
        several = len({other.host for other in self.job.processes}) > 1
        ids = f"pid {process.pid}" + (f" on {process.host}" if several else "")
        if rank and rank.process is process and number is not None:
            name = f"rank {number} ({ids})"
        else:
            name = f"{process.app} ({ids})" + (f" of rank {number}" if number is not None else "")
        return name if thread is process.main else f"thread {thread.tid} of {name}"

    @cached_property
    def _workers(self) -> list[Thread]:
        """The threads that had a fair part in it."""
        weights = weigh(self.charges, lambda charge: charge.thread)
        return [thread for thread, ns in weights if ns >= weights[0][1] / 10]

    @cached_property
    def _team(self) -> int:
        """How many threads like the busiest lived at one time."""
        first = self.threads[0]
        loop = next((s.worker_loop[0][:2] for s in first.stacks() if s.worker_loop), None)
        kin = [
            t
            for t in self.job.threads.values()
            if self.roles.rank_of(t) is self.roles.rank_of(first)
        ]
        alike = [
            thread
            for thread in kin
            if thread in self._workers
            or loop
            and any(s.worker_loop and s.worker_loop[0][:2] == loop for s in thread.stacks())
            or thread.name == first.name == "pt_data_worker"
            and thread is thread.process.main
        ]
        middle = (first.start + first.end) // 2
        return max(1, sum(thread.start <= middle <= thread.end for thread in alike))

    @cached_property
    def _is_in_workers(self) -> bool:
        first = self.threads[0]
        if first is self.roles.leader or first is self.roles.rank_of(first):
            return False
        direct = self._part(
            lambda c: c.route.leading
            and c.thread is c.thread.process.main
            and not c.stack.worker_loop
        )
        return direct < 0.5 and first.process.app == self.roles.leader.process.app

    def _who(self) -> str:
        first = self.threads[0]
        if not self._is_in_workers:
            ranks = {self.roles.rank_of(thread) for thread in self._workers}
            if len(ranks) > 1:
                return f"in {len(ranks)} ranks, most of all {self._name(first)}"
            return f"in {self._name(first)}"
        is_loader = (
            first.name == "pt_data_worker" or self._part(lambda c: "loader" in c.stack.traits) > 0.5
        )
        noun = (
            "loader worker" if is_loader else "worker" if first is first.process.main else "thread"
        )
        rank = self.roles.number_of(first) if self.roles.rank_of(first) else None
        of_rank = "" if rank is None else f" of rank {rank}"
        one = f"{noun} {first.tid}{of_rank}"
        if self._team == 1:
            return f"in {one}"
        if len(self._workers) == 1:
            return f"in {one}, one of {self._team}"
        return f"in {plural(self._team, noun)}{of_rank}"

    def _waiters(self) -> list[str]:
        """Says where the job itself waits, when that is another rank, or the job hangs."""
        link = commonest(self.charges, _first_wait)
        if not link or link.thread is self.threads[0] or self.kind in ("lock", "gil", "peer"):
            return []
        if self.roles.rank_of(link.thread) is not self.roles.rank_of(self.threads[0]):
            return [f"{self._ranks_waiting()} for it{_at(link.wait.stack)}"]
        return (
            [f"{self._name(link.thread)} waits for it{_at(link.wait.stack)}"]
            if self.is_stall
            else []
        )

    def _ranks_waiting(self) -> str:
        if len(self.roles.ranks) > 2:
            return "the other ranks wait"
        return f"{self._name(self.roles.leader)} waits"

    @cached_property
    def _room(self) -> Room:
        return room_of(self.job, self._workers, self.start, self.start + self.whole)

    def _use(self, *kinds: str) -> FileUse:
        use = file_use(self.job, self.charges, kinds)
        self.cause.file = use.place
        return use

    def _more_workers(self, needs_cpu: bool) -> str | None:
        """Advice on workers, if the job has work that they could hide this behind."""
        own = total(charge for charge in self.period if charge.kind == OWN_WORK)
        waited = total(c for c in self.period if c.for_data or c.kind == self.kind)
        have = self._team if self._is_in_workers else 0
        if (
            own < self.whole / 100
            or self._part(lambda c: c.activity == LOAD and not c.for_data) > 0.5
        ):
            return None
        if self._is_in_workers and len(self._workers) == 1 and have > 1:
            return None
        needed = math.ceil(max(have, 1) * waited / own + have)
        room = self._room
        if not room.allowed:
            return f"{plural(needed, 'worker')} would hide it, if there are CPUs to spare"
        if room.spare < (0.7 if needs_cpu else 0.2):
            return None
        if needs_cpu and needed > max(have, 1) + room.spare + 0.3:
            fit = have + int(room.spare + 0.3)
            return f"{plural(fit, 'worker')} would use the idle CPUs and hide part of it"
        return f"{plural(needed, 'worker')} would hide it" + (
            "" if have else " behind the job's work"
        )

    def _read(self) -> tuple[str, str]:
        use = self._use("read")
        label = use.label or "files that were not recorded"
        is_remote = (use.fstype or "").startswith(_NETWORK)
        if (
            self._part(lambda c: c.wait and c.wait.call in ("fault", None)) > 0.5
            or "major_fault" in use.by_name
        ):
            return (
                f"faults on mapped {label}: its pages are fetched as they are touched",
                "Read it in one pass before use, or copy it to a local disk."
                if is_remote
                else "Touch it in order, read it ahead, or give the job the memory to keep it cached.",
            )
        if not use.calls:
            return f"reading {label}", "Record with -d all to see the sizes of these reads."
        each = use.size / use.calls
        facts = [f"{duration(use.ns / use.calls)} a read of {units.size(each)}"]
        if use.files > 1 and use.calls <= 8 * use.files:
            facts = [f"{duration(use.ns / use.files)} a file"]
        facts.append(units.rate(use.size / max(1, use.ns) * SECOND))
        is_cached = use.fetched is not None and use.fetched < use.size / 10
        if use.fetched is not None and use.size:
            cached = max(0, 1 - use.fetched / use.size)
            facts.append("none from cache" if cached < 0.05 else f"{cached:.0%} from cache")
        if is_cached and each < _SMALL_CALL:
            advice = "read in larger pieces"
        elif is_cached:
            advice = "read less, or keep what was read: the time goes on copying from the cache"
        elif use.files > 10 and use.size / use.files < 4 << 20:
            advice = "pack the files into shards" + (
                ", or copy them to a local disk" if is_remote else ""
            )
        elif each < 8 * _SMALL_CALL:
            advice = "read in larger pieces" + (", or from a local copy" if is_remote else "")
        else:
            advice = "copy the data to faster storage"
        return f"reading {label}: {', '.join(facts)}", _either(
            self._more_workers(is_cached), advice
        )

    def _metadata(self) -> tuple[str, str]:
        use = self._use("metadata")
        label = use.label or "files that were not recorded"
        if not use.calls:
            call = commonest(self.charges, lambda c: c.wait and c.wait.call) or "lookups"
            return f"{usual_name(call)} of {label}", "Record with -d all to see these calls."
        names = sorted(use.by_name, key=lambda name: -use.by_name[name][1])
        names = [name for name in names[:2] if use.by_name[name][1] >= use.ns / 5] or names[:1]
        calls = " and ".join(
            f"{use.by_name[name][0]:,} {name} of {duration(use.by_name[name][1] / use.by_name[name][0])}"
            for name in names
        )
        failed = (
            f", {units.share(use.failed, use.calls)} failing" if use.failed > use.calls / 3 else ""
        )
        if names[0] in ("unlink", "rename", "mkdir", "rmdir"):
            advice = "make and remove fewer files, or keep them on a local disk"
        elif names[0] in ("open", "close"):
            reopened = use.by_name.get("open", (0, 0))[0] > 20 * use.files
            advice = "keep the files open" if reopened else "pack the files into shards"
        elif names[0] == "lseek":
            advice = "seek less: read in order, or in larger pieces"
        else:
            advice = "list the files once, and keep that list in an index file"
        is_loading = self._part(lambda charge: charge.for_data) > 0.5
        workers = self._more_workers(use.ns < use.calls * _SLOW_CALL / 10) if is_loading else None
        return f"looking up {label}: {calls} each{failed}", _either(workers, advice)

    def _write(self) -> tuple[str, str]:
        use = self._use("write")
        label = use.label or "files that were not recorded"
        syncs, synced = (sum(use.by_name.get(name, (0, 0))[n] for name in _SYNCS) for n in (0, 1))
        if not use.calls:
            return f"writing {label}", "Record with -d all to see the sizes of these writes."
        if synced > use.ns / 2:
            return (
                f"syncing {label}: {plural(syncs, 'sync')} of {duration(synced / syncs)} each, "
                f"one for every {units.size(use.size / syncs)}",
                "Sync less often: put many writes, or many rows, in one commit.",
            )
        writes = max(1, use.calls - syncs)
        each = use.size / writes
        return (
            f"writing {label}: {plural(writes, 'write')} of {units.size(each)}, "
            f"{duration((use.ns - synced) / writes)} each",
            "Gather the writes into larger ones."
            if each < _SMALL_CALL
            else "Write less, write in the background, or write to faster storage.",
        )

    def _how_often(self, starts: list[float]) -> str:
        if len(starts) < 2:
            return f"once: {duration(self.ns)}"
        gaps = sorted(after - before for before, after in zip(starts, starts[1:]))
        every = duration(gaps[len(gaps) // 2])
        if self.steps:
            between = sum(starts[0] <= time * SECOND < starts[-1] for time in self.steps.starts_s)
            every = (
                plural(round(between / len(gaps)), "step") if between >= 2 * len(gaps) else every
            )
        return f"every {every}: {duration(self.ns / len(starts))} each"

    def _stretches(self) -> list[float]:
        """When each stretch of this cause began."""
        starts, worked = [], math.inf
        for charge in self.period:
            if charge.kind == self.kind:
                if worked > 30 * MS:
                    starts.append(charge.at)
                worked = 0
            elif charge.kind != "cpu_contention":
                worked += charge.ns
        return starts

    def _checkpoint(self) -> tuple[str, str]:
        use = self._use("write")
        starts = self._stretches()
        in_io = self._part(lambda charge: charge.state in KINDS)
        size = f" for {units.size(use.size / len(starts))}" if use.size else ""
        split = f", {1 - in_io:.0%} of it serialising" if in_io < 0.8 else ""
        return (
            f"saving {use.label or 'its state'} {self._how_often(starts)}{size}{split}",
            "Save less often, or in the background"
            + (", or to faster storage." if in_io >= 0.5 else " from another process."),
        )

    def _loader_cpu(self) -> tuple[str, str]:
        if not self.job.has_waits:
            return (
                "waiting for data, outside file calls",
                "Record with --layers waits,stacks to tell decoding from a lack of CPUs.",
            )
        is_asleep = self._part(lambda charge: charge.state == waiting.PAUSE) > 0.5
        what = "sleeping while it prepares data" if is_asleep else "preparing data on the CPU"
        if self.stack.callee and not self.stack.is_plumbing:
            what += f", most of all{_in_library(self.stack)}"
        workers = self._more_workers(not is_asleep)
        advice = "make that code cheaper, or do its work once, ahead of the job"
        if self._is_in_workers and len(self._workers) == 1 and self._team > 1:
            advice = (
                "even out the samples, or let batches arrive out of order: the other workers wait"
            )
        elif not workers and not is_asleep and self._room.spare < 0.7:
            advice += "; the CPUs are full, so it needs more of them before more processes help"
        return what, _either(workers, advice)

    def _worker_start(self) -> tuple[str, str]:
        end = self.start + self.whole
        born = [
            p for p in self.job.processes if p.is_new and p.parent and self.start <= p.start <= end
        ]
        starts = self._stretches()
        importing = self._part(lambda charge: "importing" in charge.stack.traits)
        what = f"starting {plural(len(born), 'worker') if born else 'workers'}"
        what += f", {self._how_often(starts)}" + (
            f", {importing:.0%} of it imports" if importing > 0.2 else ""
        )
        is_torch = any("torch_loader" in stack.traits for stack in self.roles.leader.stacks())
        if len(starts) > 1:
            return what, "Keep the workers alive" + (
                ": persistent_workers=True." if is_torch else " between rounds."
            )
        return what, "Give a new worker less to import and to set up."

    def _imports(self) -> tuple[str, str]:
        packages = weigh(self.charges, lambda charge: charge.stack.package)
        named = ", ".join(
            f"{name} {duration(ns)}" for name, ns in packages[:4] if ns > self.ns / 25
        )
        what = f"importing {named or 'modules'}"
        if (in_io := self._part(lambda charge: charge.state in KINDS)) > 0.4:
            use = self._use("read", "metadata")
            return (
                f"{what}; {in_io:.0%} of it waits for {use.label or 'files'}",
                "Put the environment on a local disk, or in one image file.",
            )
        if self._part(lambda c: "source_to_code (" in c.stack.text) > 0.3:
            return f"{what}; much of it compiles source", "Compile it once: python -m compileall."
        return what, "Import only what the run needs, or do more in each run."

    def _cpu_contention(self) -> tuple[str, str]:
        room = self._room
        cpus, wanted = plural(len(room.allowed), "CPU"), room.running + room.queued
        if room.quota and room.is_throttled:
            return (
                f"waiting for a CPU: its cgroup is throttled to {room.quota:.2g} CPUs",
                "Raise the CPU limit, or run no more busy threads than it allows.",
            )
        if room.allowed and room.allowed != room.widest:
            return (
                f"waiting for a CPU: pinned to CPU {listed(room.allowed)}, "
                f"while other threads of the job may use {listed(room.widest)}",
                "Widen the affinity (taskset, sched_setaffinity, OMP_PROC_BIND or KMP_AFFINITY).",
            )
        if room.running > 0.75 * len(room.allowed) > 0:
            is_openmp = self._part(lambda charge: "parallel" in charge.stack.traits) > 0.2
            return (
                f"waiting for a CPU: {wanted:.1f} threads want to run, and it may use {cpus} ({listed(room.allowed)})",
                "Give the job more CPUs, or run fewer threads"
                + (" (OMP_NUM_THREADS)." if is_openmp else "."),
            )
        return (
            f"waiting for a CPU: the job gets {room.running:.1f} of its {cpus}, and wants {wanted:.1f}",
            "Other work has those CPUs: give the job CPUs of its own, or move that work.",
        )

    def _doing(self, charges: list[Charge]) -> str:
        """What the thread that was waited for did, as a verb and its place."""
        state = commonest(charges, lambda c: RUNNING if c.state == waiting.CPU else c.state)
        charges = [c for c in charges if (RUNNING if c.state == waiting.CPU else c.state) == state]
        stack, wait = _best_stack(charges), commonest(charges, lambda charge: charge.wait)
        if state in KINDS:
            verb = {"read": "reads", "metadata": "looks up", "write": "writes"}[state]
            doing = f"{verb} {file_use(self.job, charges, (state,)).label or 'files'}"
        elif state == ENDED:
            doing = how_it_ended(charges[0].thread.process)
        elif state == RUNNING:
            doing = {SAVE: "saves", IMPORT: "imports"}.get(
                stack.activity or "", "computes"
            ) + _in_library(stack)
        else:
            target = wait and (wait.file and wait.file.path or wait.peer or wait.object)
            doing = _DOING.get(state or "", "waits") + (f" ({target})" if target else "")
        return doing + _at(stack)

    def _held(self) -> tuple[Link, list[Charge]]:
        """The commonest wait for a lock, and what its holder did."""

        def link_of(charge: Charge) -> Link | None:
            return charge.route.lock or charge.wait and Link(charge.thread, charge.wait)

        site = commonest(
            self.charges, lambda c: (link := link_of(c)) and (link.wait.sort, link.wait.stack.site)
        )
        here = [
            c
            for c in self.charges
            if (link := link_of(c)) and (link.wait.sort, link.wait.stack.site) == site
        ]
        link = commonest(here, link_of) or Link(self.threads[0], self.threads[0].waits[0])
        held = [charge for charge in here if charge.route.lock]
        holder = commonest(held, lambda charge: _holder(charge))
        self.cause.pid, self.cause.rank = link.thread.process.pid, self.roles.number_of(link.thread)
        self.cause.holder_pid = (
            holder.process.pid if holder else link.wait.holder_pid or link.wait.waker_pid
        )
        self.where = f"{self._name(link.thread)} waits{_at(link.wait.stack)}"
        held = [charge for charge in held if _holder(charge) is holder]
        self.stack = _best_stack(held) or link.wait.stack
        return link, held

    def _holder_does(self, held: list[Charge]) -> str:
        holder = _holder(held[0])
        own = [charge for charge in held if charge.thread is holder]
        if total(own) < total(held) / 2:
            other = (
                commonest(held, lambda c: c.thread if c.thread is not holder else None) or holder
            )
            rest = [charge for charge in held if charge.thread is other]
            return f"{self._name(holder)}, which waits for {self._name(other)}, which {self._doing(rest)}"
        return f"{self._name(holder)}, which {self._doing(own)}"

    def _lock(self) -> tuple[str, str]:
        link, held = self._held()
        wait = link.wait
        self.cause.file = wait.file and wait.file.path
        lock = (
            f"the lock on {self.cause.file}"
            if self.cause.file
            else "a mutex"
            if wait.sort == waiting.MUTEX
            else "a file lock"
        )
        last = commonest(held, lambda charge: charge.wait)
        if self.is_stall and last and last.sort in (waiting.MUTEX, waiting.FILE_LOCK):
            return (
                f"a deadlock: {lock} is held by {self._holder_does(held)}",
                "Take the locks in the same order everywhere.",
            )
        if held:
            sure = wait.waker or wait.holder_pid or wait.sort == waiting.FILE_LOCK
            what = f"{lock}, {'held' if sure else 'probably held'} by {self._holder_does(held)}"
        elif self.cause.holder_pid:
            what = f"{lock}, held by pid {self.cause.holder_pid}, which is not in this trace"
        elif wait.sort == waiting.MUTEX and self.is_stall:
            process = link.thread.process
            if process.parent and process.parent.app == process.app:
                return (
                    "a mutex that no thread of this forked process holds: it was probably held as the parent forked",
                    "Start workers with spawn or forkserver, or fork before any thread starts.",
                )
            return (
                "a mutex that no other thread is about to release",
                "Look for a path that takes it twice, or never releases it.",
            )
        else:
            what = f"{lock}, whose holder is not in this trace"
        if self.is_stall:
            return (
                what,
                "End the holder, or make it release the lock."
                if self.cause.holder_pid
                else "Find the holder with lslocks on each host, or remove a stale lock file.",
            )
        return what, "Hold the lock for less time, or give each user its own."

    def _gil(self) -> tuple[str, str]:
        _, held = self._held()
        return (
            "Python's interpreter lock" + (f", held by {self._holder_does(held)}" if held else ""),
            "Move that thread's work to another process, or into code that releases the lock.",
        )

    def _gc(self) -> tuple[str, str]:
        return (
            f"Python's garbage collector, {self._how_often(self._stretches())}",
            "Call gc.freeze() after start-up, or raise gc.set_threshold()"
            + (", or collect on all ranks at the same step." if self.roles.ranks else "."),
        )

    def _peer(self) -> tuple[str, str]:
        def awaited(charge: Charge) -> Thread | None:
            if charge.state == waiting.COLLECTIVE or not (
                charge.route.foreign or charge.state == ENDED
            ):
                return None
            return self.roles.rank_of(charge.thread) or charge.thread

        link = commonest(self.charges, _first_wait)
        other = commonest(self.charges, awaited)
        if other and link and self._part(awaited) >= 0.4:
            theirs = [charge for charge in self.charges if awaited(charge) is other]
            self.stack = _best_stack(theirs)
            self.cause.host, self.cause.pid = other.process.host, other.process.pid
            self.cause.rank = self.roles.number_of(other)
            what = f"waiting for {self._name(other)}, which {self._doing(theirs)}"
            if other in self.roles.ranks:
                self.where = (
                    f"{self._ranks_waiting()}{_in_library(link.wait.stack)}{_at(link.wait.stack)}"
                )
                if self.is_stall:
                    return (
                        what,
                        "Make every rank take the same number of steps, and make the same collective calls.",
                    )
                if total(theirs) < self.ns / 2:
                    what += "; at other times other ranks are last"
                return what, "Even out the work between the ranks, or look at that rank's host."
            self.where = f"{self._name(link.thread)} waits{_at(link.wait.stack)}"
            return (
                what,
                "Find out why it does not go on."
                if self.is_stall
                else "Speed that up, or run it alongside the job's own work.",
            )
        state = commonest(self.charges, lambda charge: charge.state)
        here = [charge for charge in self.charges if charge.state == state]
        wait = commonest(here, lambda charge: charge.wait)
        self.stack = _best_stack(here)
        if state == waiting.COLLECTIVE:
            return self._all_in_collectives()
        self.cause.file = wait and wait.file and wait.file.path
        if state == waiting.NO_FILE:
            return (
                f"polling for {self.cause.file}, which is not there",
                "Look at whatever should make that file.",
            )
        if state == waiting.STOPPED:
            return (
                "stopped by a signal or a debugger",
                f"Let it go on: kill -CONT {self.cause.pid}.",
            )
        target = wait and (self.cause.file or wait.peer or wait.object)
        if state == waiting.THREAD and not (wait and (wait.waker_pid or wait.object)):
            return (
                "waiting for another thread or process, but none is at work",
                "Look for threads that wait for each other, or for one that ended early: dftracer-ctl stacks shows them all.",
            )
        pid = f", from pid {wait.waker_pid}" if wait and wait.waker_pid else ""
        return (
            f"waiting on {target or 'the network'}{pid}: the other end is not in this trace",
            "Look at the other end."
            if self.is_stall
            else "Speed up the other end, or ask it for more at once, or ahead of need.",
        )

    def _all_in_collectives(self) -> tuple[str, str]:
        call = _in_library(self.stack) or " in a collective"
        if not self.roles.ranks:
            self.cause.rank = None
            return (
                f"waiting{call} for ranks that are not in this trace",
                "Record all ranks, to see which is last.",
            )
        if self.is_stall:
            return (
                f"every recorded rank waits{call} or another collective",
                "Check that all ranks make the same calls in the same order, and that none is missing.",
            )
        return (
            f"exchanging data between the ranks{call}",
            "Send less, or less often, or overlap it with computing.",
        )

    def _memory(self) -> tuple[str, str]:
        if self._part(lambda charge: charge.wait) < 0.5:
            return (
                "page faults in forked workers, which copy each page of their parent's that they touch",
                "Keep the dataset in arrays, not in Python objects, and reuse large buffers.",
            )
        return (
            "waiting for memory, as the kernel reclaims or swaps it",
            "Give the job more memory, or make it hold less.",
        )

    def _worker_death(self) -> tuple[str, str]:
        dead = commonest(self.charges, lambda c: c.thread if c.state == ENDED else None)
        if not dead:
            self.where = f"{self._name(self.threads[0])} waits{_at(self.stack)}"
            self.cause.pid = None
            return (
                "no worker is at work on the result that it waits for, so one has probably died",
                "Look in the job's log and in dmesg for why; wait with a timeout, or use a pool that notices.",
            )
        process, self.where = dead.process, ""
        seen = [(s.time, s.stack) for s in dead.samples] + [(w.end, w.stack) for w in dead.waits]
        self.stack = max(
            (pair for pair in seen if pair[1].code), key=lambda pair: pair[0], default=(0, NO_STACK)
        )[1]
        last = f"; it was last seen at {self.stack.code}" if self.stack.code else ""
        ended = process.exit or {}
        if ended.get("oom_killed"):
            remedy = "Give the job more memory, or fewer workers."
        elif ended.get("signal") == signal.SIGBUS:
            remedy = "Check that /dev/shm has room, and that no mapped file was cut short."
        else:
            remedy = "Look in the job's log for why it died."
        return (
            f"{self._name(dead)} {how_it_ended(process)} at {duration(process.end)}{last}",
            remedy,
        )

    def _dead_mount(self) -> tuple[str, str]:
        charge = max(filter(is_stuck, self.charges), key=lambda c: c.ns, default=self.charges[0])
        call = charge.thread.calls.around(charge.start, charge.end)
        file = charge.wait and charge.wait.file or call and call.file
        name = (
            usual_name(charge.wait.call or "fault")
            if charge.wait
            else call.name
            if call
            else "a call"
        )
        if not file:
            return f"{name} does not return", "Look at the host's file systems, and in dmesg."
        self.cause.file = file.path
        mount = f"{file.mount} ({file.fstype})" if file.fstype else "its file system"
        if (
            name == "open"
            and charge.wait
            and not charge.wait.uninterruptible
            and not (file.fstype or "").startswith(_NETWORK)
        ):
            return (
                f"open of {file.path} does not return",
                "If it is a FIFO, start its other end; else look at its file system.",
            )
        return (
            f"{name} of {file.path} does not return: {mount} does not answer",
            "Look at that file system's server, and in dmesg.",
        )


_DOING = {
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


def _either(workers: str | None, advice: str) -> str:
    text = f"{workers}; or {advice}." if workers else f"{advice}."
    return text[0].upper() + text[1:]


def _first_wait(charge: Charge) -> Link | None:
    """The wait of the thread whose work is the job's."""
    links = charge.route.links[charge.route.handed_down :]
    return links[0] if links else None


def _holder(charge: Charge) -> Thread:
    links = charge.route.links
    after = links[links.index(charge.route.lock) + 1 :] if charge.route.lock in links else ()
    return after[0].thread if after else charge.thread
