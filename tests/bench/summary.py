"""What the site's recording costs: a summary, in a service that also writes metrics.

usage: summary.py [ROUNDS [training|training_cpu|fio|cached_reads]...]
"""

import json
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial

from contenders import LOOP, PROGRAMS, require
from long_jobs import TRAINING, cpu_seconds, one_round
from measure import goal, interleave, ratios, spread
from support.summaries import Summary
from support.tracer import BUILD, CTL, VARIANTS, Service, Tracer

ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 21
FLAGS = ("-q", "--summary", "-o", "out/t")
EPOCHS = 4  # that are timed in a round
STEADY_SECONDS = 10


@contextmanager
def node(variant="auto"):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        arguments = ("--metrics-file", f"{folder}/dftracer.prom")
        service = stack.enter_context(Service(variant, arguments=arguments))
        yield stack.enter_context(Tracer(folder, service.socket)), service


def check_summary(tracer, reads):
    summary = Summary(*tracer.out.iterdir())
    shutil.rmtree(tracer.out)
    assert not summary.lost
    require(summary.total("read"), reads, "the summary")
    return summary


def await_unhooking(tracer):
    """The hooks would cost the next contender too."""
    while json.loads(tracer.ctl("status", "--json").stdout)["hooks_attached"]:
        time.sleep(0.1)


def start_training(tracer):
    site = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(BUILD / "python/site")}
    job = tracer.spawn(sys.executable, "-c", TRAINING, env=site)
    one_round(job), one_round(job)
    return job


def training():
    with node() as (tracer, _):
        job = start_training(tracer)

        def epochs():
            one_round(job)
            return statistics.mean(one_round(job) for _ in range(EPOCHS))

        def untraced():
            await_unhooking(tracer)
            return epochs()

        def recorded():
            recording = tracer.start(job.pid, FLAGS)
            seconds = epochs()
            tracer.ctl("stop", recording)
            check_summary(tracer, 512 * EPOCHS)
            return seconds

        seconds = interleave({"untraced": untraced, "recorded": recorded}, 2 * ROUNDS)
    slowdown = ratios(seconds["recorded"], seconds["untraced"])
    goal("PyTorch with a summary, of the untraced time", 1.01, slowdown, spec=".3f")


def training_cpu():
    with node() as (tracer, service):
        job = start_training(tracer)
        recording = tracer.start(job.pid, FLAGS)

        def percent():
            start, before = time.monotonic(), cpu_seconds(service.process.pid)
            while time.monotonic() < start + STEADY_SECONDS:
                one_round(job)
            return 100 * (cpu_seconds(service.process.pid) - before) / (time.monotonic() - start)

        percents = [percent() for _ in range(1 + ROUNDS // 4)]
        tracer.ctl("stop", recording)
        calls = check_summary(tracer, 512).summed / len(percents) / STEADY_SECONDS
    print(f"PyTorch makes {calls:,.0f} calls a second")
    goal("percent of a core that the daemon and its agent take for it", 1, spread(percents))


def fio(reads=8192):
    """Random 4 KiB reads with O_DIRECT, one at a time: the case where a call's cost shows most."""
    command = ["fio", "--name=j", "--filename=data/direct", "--size=256M", "--rw=randread"]
    command += ["--bs=4k", "--direct=1", f"--number_ios={reads}", "--output-format=json"]
    with node() as (tracer, _):

        def microseconds(*launcher):
            time.sleep(1.1)  # each gives the disk the same rest
            await_unhooking(tracer)
            (job,) = json.loads(tracer.call(*launcher, *command).stdout)["jobs"]
            if launcher:
                check_summary(tracer, reads)
            return 1e6 / job["read"]["iops"]

        microseconds()
        recorded = partial(microseconds, CTL, "run", *FLAGS, "--")
        runs = interleave({"untraced": microseconds, "recorded": recorded}, 2 * ROUNDS)
    print(f"fio's read takes {spread(runs['untraced']):.0f} us untraced")
    slowdown = ratios(runs["recorded"], runs["untraced"])
    goal("fio with a summary, of the untraced time", 1.01, slowdown, spec=".3f")


def cached_reads_in(variant, reads=150_000):
    command = (LOOP, "pread", "data/big", reads)
    with node(variant) as (tracer, _):
        (tracer.data / "big").write_bytes(bytes(1 << 20))

        def nanoseconds(*launcher):
            await_unhooking(tracer)
            ns = float(tracer.call(*launcher, *command).stdout.split()[0])
            if launcher[0] == CTL:
                check_summary(tracer, reads)
            return ns

        empty = partial(nanoseconds, PROGRAMS / "yardstick", PROGRAMS / "yardstick.bpf.o", "empty")
        recorded = partial(nanoseconds, CTL, "run", *FLAGS, "--")
        runs = interleave({"empty": empty, "recorded": recorded}, ROUNDS)
    return ratios(runs["recorded"], runs["empty"])


def cached_reads():
    goal(
        "a cached read with a summary, of that under empty hooks",
        1.2,
        *map(cached_reads_in, VARIANTS),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (training, training_cpu, fio, cached_reads)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen]()
