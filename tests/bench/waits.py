"""What the waits and stacks layers cost, beside py-spy and perf.

usage: waits.py [ROUNDS [switches|training|rivals]]

Each round times every contender once, on one long-lived process, in a shuffled order.
"""

import contextlib
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from long_jobs import TRAINING, cpu_seconds, one_round
from measure import goal, interleave, ratios, spread
from support.tracer import BUILD, VARIANTS, VENVS, Service, Tracer
from support.traces import load_traces

ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 20
BENCH = BUILD / "tests/bench"
BOTH = ("--layers", "waits,stacks")
UNHOOK_SECONDS = 1.2  # the core's hooks stay for a second after the last recording
SETTLE_SECONDS = 1.2  # for a tool to attach, and to read the job's libraries
EPOCHS = 4  # that are timed in a round


@contextlib.contextmanager
def recording(tracer, pid, *flags):
    started = tracer.start(pid, ("-o", "out/t", "-d", "data", *flags))
    yield
    tracer.ctl("stop", started)


@contextlib.contextmanager
def bare_hooks(tracer, kind):
    holder = tracer.spawn(BENCH / "yardstick", BENCH / "yardstick.bpf.o", kind, "/bin/cat")
    holder.stdin.write("\n")
    holder.stdout.readline()
    yield
    holder.stdin.close()
    assert holder.wait() == 0


def context_switches(variant):
    """The ns that the layers add to a switch of the job, of a neighbour, and once they are off."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(variant) as service,
        Tracer(folder, service.socket) as tracer,
    ):
        job, neighbour = (tracer.spawn(BENCH / "switches") for _ in range(2))

        def both_jobs():
            turns = [(one_round(job), one_round(neighbour)) for _ in range(3)]
            return list(map(min, zip(*turns)))

        def added_by(hooks):
            """The machine's speed drifts, so each is set against the moments around it."""
            before = both_jobs()
            with hooks:
                during = both_jobs()
            after = both_jobs()
            bases.append(after[1])
            return [on - (a + b) / 2 for on, a, b in zip(during, before, after)]

        def left_behind():
            before = both_jobs()
            with recording(tracer, job.pid, *BOTH):
                pass
            return [b - a for a, b in zip(before, both_jobs())]

        bases = []
        contenders = {
            "layers": lambda: added_by(recording(tracer, job.pid, *BOTH)),
            "after": left_behind,
            "idle": lambda: added_by(bare_hooks(tracer, "idle")),
            "timed": lambda: added_by(bare_hooks(tracer, "timed")),
        }
        with recording(tracer, job.pid):
            ns = interleave(contenders, ROUNDS)
        assert not any(trace.lost for trace in tracer.traces())

    def added(name, who):
        return spread(each[who] for each in ns[name])

    print(
        f"{variant}: a switch takes {spread(bases):.0f} ns. Two empty hooks add "
        f"{added('idle', 1):.0f}, and two that read the clock {added('timed', 1):.0f}"
    )
    return added("layers", 0), added("layers", 1), added("after", 0)


def training(with_rivals=False):
    with (
        tempfile.TemporaryDirectory() as folder,
        Service() as service,
        Tracer(folder, service.socket) as tracer,
    ):
        site = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(BUILD / "python/site")}
        job = tracer.spawn(sys.executable, "-c", TRAINING, env=site)
        one_round(job), one_round(job)
        rates, cores = {(): [], BOTH: []}, {(): [], BOTH: []}

        def epochs():
            one_round(job)
            return statistics.mean(one_round(job) for _ in range(EPOCHS))

        def untraced():
            time.sleep(UNHOOK_SECONDS)
            return epochs()

        def ours(layers):
            with recording(tracer, job.pid, *layers):
                start = time.monotonic()
                while time.monotonic() < start + SETTLE_SECONDS:
                    one_round(job)
                before = cpu_seconds(service.process.pid)
                seconds = statistics.mean(one_round(job) for _ in range(EPOCHS))
                cores[layers].append((cpu_seconds(service.process.pid) - before) / seconds / EPOCHS)
                busy = time.monotonic() - start
            traces = load_traces(tracer.out)
            assert not any(trace.lost for trace in traces)
            assert not layers or all(t.named("sample") and t.named("sleep") for t in traces)
            rates[layers].append(max(trace.path.stat().st_size for trace in traces) / busy / 1000)
            for trace in traces:
                trace.path.unlink()
            return seconds

        def beside(*command):
            time.sleep(UNHOOK_SECONDS)
            tool = tracer.spawn(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            time.sleep(SETTLE_SECONDS)
            seconds = epochs()
            assert tool.poll() is None, f"{command[0]} has failed"
            tool.send_signal(signal.SIGINT)
            tool.wait()
            return seconds

        children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        pids = ",".join([str(job.pid), *children])
        spy = (VENVS / "py-spy/bin/py-spy", "record", "-r", 49, "-s", "--idle", "--native")
        perf = ("perf", "record", "-F", 49, "--call-graph", "dwarf", "--no-buildid")
        layers = {"I/O alone": lambda: ours(()), "both layers": lambda: ours(BOTH)}
        rivals = {
            "untraced": untraced,
            **layers,
            "py-spy": lambda: beside(*spy, "-o", "spy.svg", "-p", job.pid),
            "perf record": lambda: beside(*perf, "-o", "perf.data", "-p", pids),
        }
        seconds = interleave(rivals, ROUNDS // 4) if with_rivals else interleave(layers, 2 * ROUNDS)
    if with_rivals:
        for name in list(rivals)[1:]:
            slowdown = ratios(seconds[name], seconds["untraced"])
            print(f"PyTorch under {name}: {slowdown:.3f} of untraced")
        return
    print(f"An epoch takes {spread(seconds['I/O alone']):.3f} s with I/O alone")
    more = spread(a - b for a, b in zip(cores[BOTH], cores[()]))
    print(f"The layers take {more:.3f} cores more in the daemon and its unwinder")
    slowdown = ratios(seconds["both layers"], seconds["I/O alone"])
    goal("PyTorch with waits and stacks, of the time without them", 1.02, slowdown, spec=".3f")
    more = spread(a - b for a, b in zip(rates[BOTH], rates[()]))
    goal("KB a second that they add to its busiest process's trace", 20, more, spec=".1f")


def switch_goals():
    added = {variant: context_switches(variant) for variant in VARIANTS}
    for index, (whose, limit) in enumerate(
        [("of the job", 300), ("of a neighbour", 100), ("once no recording asks", 0)]
    ):
        goal(
            f"ns that waits and stacks add to a context switch {whose}",
            limit,
            *(added[variant][index] for variant in VARIANTS),
            spec=".0f",
            within_noise=not limit,
        )


PARTS = {"switches": switch_goals, "training": training, "rivals": lambda: training(True)}
if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part]()
