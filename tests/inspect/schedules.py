"""Builds traces with waits and stacks by hand. Times are milliseconds from the start."""

from pfw import EPOCH, Process, digest

SITE = "/env/lib/python3.12/site-packages"
STDLIB = "/env/lib/python3.12"


def own(function, line):
    return f"{function} (/home/me/job.py:{line})"


def library(function, file, line=1, root=SITE):
    return f"{function} ({root}/{file}:{line})"


def stack(*frames):
    return ";".join(frames)


MAIN = own("<module>", 90)
STEP = stack(MAIN, own("step", 20))
NEXT_BATCH = stack(
    MAIN,
    own("train", 30),
    library("__next__", "torch/utils/data/dataloader.py"),
    library("get", "multiprocessing/queues.py", root=STDLIB),
)
# A forked worker still has its parent's frames.
FORKED = stack(
    MAIN,
    library("_get_iterator", "torch/utils/data/dataloader.py"),
    library("start", "multiprocessing/process.py", root=STDLIB),
    library("_bootstrap", "multiprocessing/process.py", root=STDLIB),
)
LOAD_SAMPLE = stack(
    FORKED,
    library("_worker_loop", "torch/utils/data/_utils/worker.py", 350),
    library("fetch", "torch/utils/data/_utils/fetch.py"),
    own("load_sample", 41),
)
AWAIT_INDEX = stack(
    FORKED,
    library("_worker_loop", "torch/utils/data/_utils/worker.py", 300),
    library("get", "multiprocessing/queues.py", root=STDLIB),
)


def _us(ms):
    return round(ms * 1000)


class Thread:
    """Each method adds what the thread does next. `finish` writes its tallies."""

    def __init__(self, program, tid, start, name="python", cpus="0-7"):
        self.program, self.tid, self.now = program, tid, start
        self._facts = {"thread_name": name, "cpus": cpus}
        self._tallied, self._spent = start, dict.fromkeys(("running", "runnable", "sleeping"), 0)

    def _add(self, name, cat, ms, at=None, **args):
        if at:
            self.program.note("SH", at, digest(at))
            args["stack_hash"] = digest(at)
        if path := args.pop("file", None):
            args["fhash"] = self.program.name(path)
        args = {key: value for key, value in args.items() if value is not None}
        self.program.add(name, cat, _us(self.now), _us(ms), tid=self.tid, **args)

    def _pass(self, ms, state):
        self.now += ms
        self._spent[state] += ms
        return self

    def _waker(self, by):
        if isinstance(by, Thread):
            return {"waker": "thread", "waker_pid": by.program.pid, "waker_tid": by.tid}
        if isinstance(by, int):
            return {"waker": "thread", "waker_pid": by, "waker_tid": by}
        return {"waker": by}

    def run(self, ms, at=None, call=None):
        """With a sample at each end, so that the stretch is told exactly from its neighbours."""
        for part in (0.001, ms - 0.002):
            self._pass(part, "running")
            if at:
                self._add("sample", "SAMPLE", 0, at, weight_ns=_us(ms) * 500, call=call)
        return self._pass(0.001, "running")

    def queue(self, ms):
        self._add("runnable", "WAIT", ms)
        return self._pass(ms, "runnable")

    def wait(self, ms, call, by="interrupt", at=None, **args):
        """`by` is a thread, the pid of one that is not recorded, or None if the wait never ends."""
        ending = self._waker(by) if by else {"unfinished": 1}
        self._add("sleep", "WAIT", ms, at, call=call, **ending, **args)
        return self._pass(ms, "sleeping")

    def pause(self, ms, at=STEP):
        return self.wait(ms, "clock_nanosleep", at=at)

    def call(self, name, path, ms=0.002, ret=0, at=None, **args):
        """A file call. It sleeps for the disk if it takes a millisecond."""
        self._add(name, "POSIX", ms, file=path, ret=ret, **args)
        if ms >= 1:
            by = None if args.get("unfinished") else "interrupt"
            return self.wait(ms, name, by, at, file=path, uninterruptible=1)
        return self._pass(ms, "running")

    def short_sleeps(self, ms, call, by="interrupt"):
        """As many sleeps of 0.1 ms, in the interval that ends with them."""
        start = self._tallied
        self._pass(ms, "sleeping").finish()
        totals = {"count": round(ms * 10), "total_ns": _us(ms) * 1000, "call": call}
        self._tally("short_sleeps", start, **totals, **self._waker(by))
        return self

    def _tally(self, name, start, **args):
        interval = (_us(self.now) - _us(start)) * 1000
        self.program.add(name, "WAIT", _us(start), 0, tid=self.tid, interval_ns=interval, **args)
        self.program.events -= 1
        record = self.program.records[-1]
        record["ph"] = "C"
        del record["id"], record["dur"]

    def finish(self, **args):
        if self.now > self._tallied:
            spent = {f"{state}_ns": _us(ms) * 1000 for state, ms in self._spent.items()}
            self._tally("thread", self._tallied, **spent, **self._facts, **args)
        self._tallied, self._spent = self.now, dict.fromkeys(self._spent, 0)
        return self


class Program(Process):
    """A process. With `born`, the trace holds its fork or exec; else it was attached to."""

    def __init__(self, pid, app="job.py", parent=None, host="node1", rank=None, born=None, **facts):
        super().__init__(pid, host, app, parent.pid if parent else 1)
        self.records[-1]["ts"] = EPOCH + _us(born or 0)
        self.main = Thread(self, pid, born or 0, **facts)
        self.threads, self.app, self.lost = [self.main], app, 0
        if rank is not None:
            self.note("PR", "rank", str(rank))
        if born is not None and parent:
            parent.add("fork", "POSIX", _us(born), 0, ret=pid)
        if born is not None and not (parent and parent.app == app):
            self.add("exec", "POSIX", _us(born), 0, ret=0)

    def name(self, path):
        """Files in /scratch are on Lustre, and the others on a local disk."""
        if path not in self.files:
            self.files.add(path)
            self.note("FH", path, digest(path))
            mount = ("/scratch", "lustre") if path.startswith("/scratch/") else ("/", "ext4")
            self.note("FM", digest(path), mount[0], fstype=mount[1])
        return digest(path)

    def thread(self, tid, start=0, **facts):
        self.threads.append(Thread(self, tid, start, **facts))
        return self.threads[-1]

    def state(self, **args):
        self.main._tally("process", self.main.now, **args)

    def exit(self, **how):
        self.add("exit", "POSIX", _us(self.main.now), 0, **(how or {"status": 0}))

    def save(self, folder):
        for thread in self.threads:
            thread.finish()
        self.end(self.lost)
        return super().save(folder)
