"""The cost of the Python API and of tracing a training job, beside pydftracer over DFTracer.

usage: python_bench.py [ROUNDS]

Each round times one process of ours with and without a recording attached, and upstream's, in a
shuffled order. Figures are medians over the rounds, so a slow spell of the machine hits all alike.
"""

import contextlib
import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from measure import goal, interleave, ratios, spread
from support.tracer import BUILD, VENVS

ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 30
WORKLOADS = Path(__file__).with_name("python_workloads.py").resolve()
OURS = BUILD / "python/site"
(UPSTREAM,) = (VENVS / "upstream").glob("lib/python*/site-packages")
# In a round: each region, an open, a read and a close for each sample, or two steps' operators.
LEAST_EVENTS = {"calls": 40_000, "blocks": 99_999, "steps": 1536, "operators": 1536, "model": 40}
# The daemon's hooks slow every process a little, until a second after its last recording.
UNHOOK_SECONDS = 1.2


@contextlib.contextmanager
def workload(name, site, **variables):
    # Only upstream's tracer comes from its environment, so that both train on one PyTorch.
    search = tempfile.mkdtemp(dir=".")
    for package in site.glob("*dftracer*"):
        Path(search, package.name).symlink_to(package)
    environment = {**os.environ, "PYTHONPATH": os.path.abspath(search), **variables}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, WORKLOADS, name], env=environment, **pipes) as process:

        def one_round():
            time.sleep(0.1)
            print(file=process.stdin, flush=True)
            return [float(word) for word in process.stdout.readline().split()]

        one_round.pid = str(process.pid)
        one_round(), one_round()
        yield one_round


def control(*arguments):
    subprocess.run([BUILD / "bin/dftracer-ctl", *arguments], check=True, capture_output=True)


def recorded(one_round, name, rounds=1):
    control("start", "--pid", one_round.pid, "-o", f"ours-{name}/trace", "-d", "data")
    figures = [one_round() for _ in range(rounds)]
    control("stop", "--pid", one_round.pid)
    time.sleep(UNHOOK_SECONDS)
    return figures


def count_events(folder):
    """A tracer that recorded nothing, or lost events, has not been measured."""
    text = b"".join(gzip.decompress(path.read_bytes()) for path in Path(folder).glob("*.pfw.gz"))
    assert text and b'"name":"lost"' not in text, f"{folder} is empty or has lost events"
    return text.count(b'"dur":')


def measure(name, rounds):
    settings = {"DFTRACER_ENABLE": "1", "DFTRACER_INC_METADATA": "1"}
    settings["DFTRACER_LOG_FILE"] = f"upstream-{name}/trace"
    os.mkdir(f"upstream-{name}")
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(workload(name, OURS))
        variants = {
            "off": ours,
            "on": lambda: recorded(ours, name)[0],
            "upstream on": stack.enter_context(workload(name, UPSTREAM, **settings)),
        }
        if name == "calls":
            variants["upstream off"] = stack.enter_context(workload(name, UPSTREAM))
        figures = interleave(variants, rounds)
    ours, theirs = (count_events(f"{who}-{name}") // rounds for who in ("ours", "upstream"))
    assert min(ours, theirs) >= LEAST_EVENTS[name], f"{name}: only {ours} and {theirs} events"
    return figures, ours


def measure_ours(name, rounds):
    """The columns before and during one recording, and the events of a round."""
    with workload(name, OURS) as one_round:
        before = [one_round() for _ in range(5)]
        during = recorded(one_round, name, rounds)
    events = count_events(f"ours-{name}") // rounds
    assert events >= LEAST_EVENTS[name], f"{name}: only {events} events"
    return list(zip(*before)), list(zip(*during)), events


def column(figures, index=0):
    return {name: [each[index] for each in rows] for name, rows in figures.items()}


def report():
    figures, _ = measure("calls", max(ROUNDS // 3, 1))
    for index, kind in enumerate(["function", "method with 3 tags"]):
        ns = column(figures, index)
        cells = ", ".join(f"{name} {median(values):.0f}" for name, values in ns.items())
        print(f"ns added to a Python {kind}: {cells}")
        goal(
            f"ns added to a Python {kind} when nothing records", 100, spread(ns["off"]), spec=".0f"
        )
        goal(f"ns added to a recorded Python {kind}", 1000, spread(ns["on"]), spec=".0f")
        goal(f"a recorded Python {kind}, of upstream's", 1 / 3, ratios(ns["on"], ns["upstream on"]))

    off, (block, loop, crowd), _ = measure_ours("blocks", max(ROUNDS // 2, 1))
    for kind, before, ns in zip(["`with` block", "pass of `iter`"], off, [block, loop]):
        print(f"ns for a {kind}: off {median(before):.0f}, on {spread(ns):.0f}")
    goal("a `with` block among 5,000 open ones, of one among 500", 2, spread(crowd))

    _, (on, off), events = measure_ours("model", 5 * ROUNDS)
    print(
        f"a step of the model alone takes {median(off) * 1000:.1f} ms and has {events // 2} events"
    )
    goal(
        "a compiled model with every operator, of the unrecorded", 1.03, ratios(on, off), spec=".3f"
    )

    for name in ("steps", "operators"):
        figures, events = measure(name, ROUNDS)
        seconds = column(figures)
        ours, theirs = (ratios(seconds[who], seconds["off"]) for who in ("on", "upstream on"))
        print(
            f"training with {name}: an epoch takes {median(seconds['off']):.2f} s and has {events} "
            f"events; of the untraced time, ours takes {ours:.3f} and upstream {theirs:.3f}"
        )
        if name == "steps":
            goal("PyTorch training from small files, of the untraced time", 1.01, ours, spec=".3f")
        else:
            goal("the same with every operator, of the untraced time", 1.03, ours, spec=".3f")


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.mkdir("data")
    for variable in [name for name in os.environ if name.startswith(("DFTRACER_", "PYTHON"))]:
        del os.environ[variable]
    os.environ.update(DFTRACER_SOCKET=f"{folder}/socket", OMP_NUM_THREADS="1")
    with subprocess.Popen([BUILD / "bin/dftracerd", "serve"], stderr=subprocess.DEVNULL) as daemon:
        try:
            while daemon.poll() is None and not os.path.exists("socket"):
                time.sleep(0.05)
            report()
        finally:
            daemon.terminate()
