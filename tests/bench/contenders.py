"""One command under each tracer. Every run checks, on disk, that nothing was lost."""

import gzip
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from support.tracer import BUILD, CTL, VARIANTS, VENVS, Service, Tracer, wait_until

PROGRAMS = BUILD / "tests" / "bench"
LOOP = PROGRAMS / "io_loop"
# What a trace has of each call, as near as bpftrace comes: it has no names of files.
BPFTRACE = """
tracepoint:raw_syscalls:sys_enter /pid == cpid/ {
    @call[tid] = (nsecs, args->args[0], args->args[2], args->args[3]);
}
tracepoint:raw_syscalls:sys_exit /pid == cpid/ {
    $call = @call[tid];
    printf("event %d %d %lu %lu %d %lu %lu %ld\\n", tid, args->id, $call.0, nsecs - $call.0,
           $call.1, $call.2, $call.3, args->ret);
}"""


class Run(NamedTuple):
    ns: float  # of one round
    cpu_ns: float  # of the whole run: the job's, the daemon's and its agent's
    size: int = 0
    events: int = 0


def cpu_ns(service=None):
    """So far, of our children that have ended, and of the service and its own."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    total = (usage.ru_utime + usage.ru_stime) * 1e9
    return total + service_cpu_ns(service) if service else total


def service_cpu_ns(service):
    pid = service.process.pid
    children = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    own = time.clock_gettime_ns(~pid << 3 | 2)  # as clock_getcpuclockid makes it
    return own + sum(map(int, children)) * 1e9 / os.sysconf("SC_CLK_TCK")


def take_traces(tracer):
    """Counts the compressed bytes on disk and the file calls in them. Then removes them."""
    events = size = 0
    for path in tracer.out.glob("*.gz"):
        size += path.stat().st_size
        with gzip.open(path) as stream:
            while block := stream.read(1 << 22) + stream.readline():
                events += block.count(b'"fhash"')
                for counter in block.split(b'"dft_cnt":')[1:]:
                    events += int(counter.partition(b",")[0]) - 1
    shutil.rmtree(tracer.out)
    return size, events


def require(events, issued, who):
    if events < issued:
        sys.exit(f"{who} recorded {events:,} events of {issued:,}")


def make_data(tracer):
    (tracer.data / "big").write_bytes(os.urandom(1 << 20))
    shutil.copy(tracer.data / "big", tracer.folder / "outside")
    (tracer.data / "small").mkdir()
    for index in range(1000):
        (tracer.data / "small" / str(index)).write_bytes(os.urandom(4096))


def upstream_env(out):
    return {
        "LD_PRELOAD": str(next((VENVS / "upstream").rglob("libdftracer_preload.so"))),
        "DFTRACER_ENABLE": "1",
        "DFTRACER_INIT": "PRELOAD",
        "DFTRACER_INC_METADATA": "1",
        "DFTRACER_DATA_DIR": "data",
        "DFTRACER_LOG_FILE": str(out / "t"),
    }


class Arena:
    """A folder of data, and an idle service for each variant."""

    def __init__(self, tracer, services):
        self.tracer, self.services = tracer, services
        make_data(tracer)

    def env(self, variant):
        return {"DFTRACER_SOCKET": str(self.services[variant].socket)}

    def wait_for_hooks_to_go(self, variant):
        """They cost the next contender too."""
        time.sleep(1)
        status = ("status", "--json")
        wait_until(
            lambda: not json.loads(self.tracer.ctl(*status, env=self.env(variant)).stdout)[
                "hooks_attached"
            ]
        )

    def plain(self, command, env=None):
        before = cpu_ns()
        words = self.tracer.call(*command, env=env).stdout.split()
        return Run(float(words[0]), cpu_ns() - before, events=int(words[1]) if words[1:] else 0)

    def ours(self, command, issued, variant, *flags, ctl=CTL):
        before = cpu_ns(self.services[variant])
        recorder = (ctl, "run", "-o", "out/t", "-d", "data", *flags, "--")
        ns = float(self.tracer.call(*recorder, *command, env=self.env(variant)).stdout)
        run = Run(ns, cpu_ns(self.services[variant]) - before, *take_traces(self.tracer))
        require(run.events, issued, "dftracerd")
        self.wait_for_hooks_to_go(variant)
        return run

    def upstream(self, command, issued):
        self.tracer.out.mkdir(exist_ok=True)
        run = self.plain(command, upstream_env(self.tracer.out))
        run = Run(*run[:2], *take_traces(self.tracer))
        require(run.events, issued, "DFTracer")
        return run

    def bpftrace(self, command):
        """It may lose events, even with this buffer. The table says how many it kept."""
        log, line = self.tracer.folder / "log", " ".join(map(str, command))
        # It finds tracepoints in tracefs, which we mount for it alone.
        mounted = 'mount -t tracefs none /sys/kernel/tracing 2>/dev/null; exec "$@"'
        tool = ("unshare", "-m", "sh", "-c", mounted, "sh", "bpftrace", "-B", "full", "-o", log)
        run = self.plain([*tool, "-e", BPFTRACE, "-c", line], {"BPFTRACE_PERF_RB_PAGES": "8192"})
        text = log.read_bytes()
        log.unlink()
        return run._replace(size=len(text), events=text.count(b"event "))

    def strace(self, command, rounds):
        """Fewer rounds, for patience."""
        run = self.plain(["strace", "-o", "log", *command[:-1], rounds // 50])
        return run._replace(cpu_ns=run.cpu_ns * 50)


@contextmanager
def open_arena():
    with ExitStack() as stack:
        tracer = stack.enter_context(Tracer(stack.enter_context(tempfile.TemporaryDirectory())))
        yield Arena(tracer, {name: stack.enter_context(Service(name)) for name in VARIANTS})
