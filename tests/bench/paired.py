"""Copies of one loop, each under its own tracer, that take many turns of a few milliseconds.

The machine's speed drifts within seconds, so each turn is set against untraced ones just before and
after it. Only the tracer whose turn it is has its hooks attached; see lend_hooks.c.
"""

import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

from contenders import LOOP, PROGRAMS, make_data, require, take_traces, upstream_env
from lent_hooks import attached, counting, programs_of
from measure import spread
from released.recordings import RELEASED_CTL, RELEASED_DAEMON
from support.tracer import CTL, DAEMON, VARIANTS, Service, Tracer

LENDING = ("env", f"LD_PRELOAD={PROGRAMS / 'lend_hooks.so'}")
# Where a process and its tracer happen to lie in memory can move a figure by a tenth. So they all
# start afresh after this many rounds.
HEAT = 16
SPARE_EVENTS = 8  # for opening and closing the file
YARDSTICKS = {"empty hooks": "empty", "floor": "floor"}
RELEASED = ("released modern", "released portable") if RELEASED_DAEMON.exists() else ()
EVERYONE = (*YARDSTICKS, *VARIANTS, *RELEASED, "DFTracer")


@dataclass
class Case:
    title: str
    loop: str  # of io_loop.c
    path: str
    burst: int  # passes of the loop in a turn
    events: int  # that a pass gives us
    upstream_events: int = 0
    flags: tuple = ()
    is_recorded: bool = True  # or the loop is a neighbour of what is


@dataclass
class Figures:
    """One contender's, for one pass of the loop. The lists have a value for each round."""

    added: list = field(default_factory=list)
    untraced: list = field(default_factory=list)
    in_programs: list = field(default_factory=list)  # by the kernel's counts
    size: float = 0

    @property
    def whole(self):
        return [a + b for a, b in zip(self.added, self.untraced)]


class Runner:
    """An io_loop that waits for its turns."""

    def __init__(self, tracer, case, launcher=(), env=None):
        self.case, self.programs, self.passes, self.traced_passes = case, [], 0, 0
        command = (*launcher, LOOP, case.loop, case.path, "-")
        self.process = tracer.spawn(*command, env=env, stderr=subprocess.PIPE)
        pid = int(self.answer())
        os.sched_setaffinity(pid, {max(os.sched_getaffinity(0))})

    def run(self, passes):
        self.passes += passes
        print(passes, file=self.process.stdin)
        return float(self.answer())

    def answer(self):
        return self.process.stdout.readline() or sys.exit(self.process.stderr.read())

    def begin(self):
        """Its tracer sees it open its files."""
        with attached(self.programs):
            self.run(max(self.case.burst, 1024))
        self.traced_passes = self.passes

    def turn(self):
        self.run(self.case.burst // 8)  # to warm the caches
        return self.run(self.case.burst)

    def counted_turn(self):
        """Apart, since counting adds two readings of the clock to each run of a program."""
        with counting():
            before = sum(program.counts()[0] for program in self.programs)
            self.run(self.case.burst // 2)
            after = sum(program.counts()[0] for program in self.programs)
        return (after - before) / (self.case.burst // 2)

    def finish(self):
        """Returns what it printed as it ended."""
        with attached(self.programs):
            printed, complaints = self.process.communicate()
        if self.process.returncode:
            sys.exit(f"{self.process.args} exited with {self.process.returncode}: {complaints}")
        return printed


class Track:
    """A folder of data, and the services that have been needed so far."""

    def __init__(self, stack, rounds, only=None):
        self.rounds, self.only, self.services = rounds, only, {}
        self.tracer = stack.enter_context(
            Tracer(stack.enter_context(tempfile.TemporaryDirectory()))
        )
        self.stack = stack.enter_context(ExitStack())  # of what lasts for one heat
        make_data(self.tracer)

    def service(self, name):
        if name not in self.services:
            daemon = RELEASED_DAEMON if name in RELEASED else DAEMON
            service = Service(name.split()[-1], launcher=LENDING, daemon=daemon)
            self.services[name] = self.stack.enter_context(service)
        return self.services[name]

    def start(self, case, name, out):
        """A name is one of EVERYONE. Ours may be followed by flags: `portable --aggregate 1s`."""
        if name == "DFTracer":
            out.mkdir()
            return Runner(self.tracer, case, env=upstream_env(out))
        if name in YARDSTICKS:
            yardstick = (PROGRAMS / "yardstick", PROGRAMS / "yardstick.bpf.o", YARDSTICKS[name])
            runner = Runner(self.tracer, case, (*LENDING, *yardstick))
            runner.programs = programs_of(runner.process.pid, YARDSTICKS[name])
            return runner
        who, dashes, flags = name.partition(" --")
        service = self.service(who)
        env = {"DFTRACER_SOCKET": str(service.socket)}
        recorder = [RELEASED_CTL if who in RELEASED else CTL, "run", "-q", "-o", out / "t"]
        recorder += ["-d", "data", *case.flags, *(dashes + flags).split(), "--"]
        runner = Runner(self.tracer, case, recorder, env)
        if not case.is_recorded:
            self.stack.callback(runner.finish)
            runner = Runner(self.tracer, case)
        prefixes = ("on_sys_", "on_uring_") if case.loop == "uring" else "on_sys_"
        runner.programs = programs_of(service.process.pid, prefixes)
        if len(runner.programs) < 2:
            sys.exit(f"{name} has no programs for the hooks")
        return runner

    def compare(self, case, names):
        """Prints a table, and returns {name: Figures}. It ends the run if an event was lost."""
        figures = {name: Figures() for name in names if not self.only or name in self.only}
        for first in range(0, self.rounds, HEAT):
            self.run_heat(case, figures, range(first, min(first + HEAT, self.rounds)))
        print_table(case, figures, self.rounds)
        return figures

    def run_heat(self, case, figures, rounds):
        names = list(figures)
        outs = {name: self.tracer.folder / f"out{index}" for index, name in enumerate(names)}
        plain = Runner(self.tracer, case)
        runners = {name: self.start(case, name, outs[name]) for name in names}
        for runner in runners.values():
            runner.begin()
        for seed in rounds:
            for name in random.Random(seed).sample(names, len(names)):
                if seed % HEAT < 2 or not name.startswith("preemptible"):  # slow to detach
                    take_turn(runners[name], plain, figures[name])
        plain.finish()
        for name, runner in runners.items():
            check_and_weigh(name, runner, outs[name], figures[name])
        self.stack.close()
        self.services.clear()


def take_turn(runner, plain, figures):
    """With its hooks off a process is untraced, so it is its own measure. DFTracer's never is."""
    plain = runner if runner.programs else plain
    before = plain.turn()
    passes = runner.passes
    with attached(runner.programs):
        traced = runner.turn()
        if runner.programs:
            figures.in_programs.append(runner.counted_turn())
    runner.traced_passes += runner.passes - passes
    untraced = (before + plain.turn()) / 2
    figures.added.append(traced - untraced)
    figures.untraced.append(untraced)


def check_and_weigh(name, runner, out, figures):
    case, printed = runner.case, runner.finish()
    if name == "floor":
        require(int(printed), runner.traced_passes * case.events, name)
    elif name not in YARDSTICKS and case.is_recorded and case.events:
        size, events = take_traces(SimpleNamespace(out=out))
        each = case.upstream_events if name == "DFTracer" else case.events
        require(events, runner.traced_passes * each, name)
        if name != "DFTracer" and events > runner.traced_passes * each + SPARE_EVENTS:
            sys.exit(f"{name} recorded calls outside its turns: lend_hooks.c missed its hooks")
        figures.size = size / runner.traced_passes
    shutil.rmtree(out, ignore_errors=True)


def print_table(case, figures, rounds):
    untraced = spread(ns for each in figures.values() for ns in each.untraced)
    print(f"\n{case.title}: {untraced:,.0f} ns untraced; {rounds} rounds of {case.burst:,}")
    print(f"{'':26}{'ns added':>26}{'mean':>8}{'x untraced':>12}{'programs':>10}{'bytes':>7}")
    for name, each in figures.items():
        slower = statistics.median(a / b for a, b in zip(each.whole, each.untraced))
        print(
            f"{name:26}{format(spread(each.added), ',.0f'):>26}{statistics.mean(each.added):8,.0f}"
            f"{slower:12.2f}{statistics.median(each.in_programs or [0]):10,.0f}"
            f"{each.size:7.1f}",
            flush=True,
        )


@contextmanager
def open_track(rounds, only=None):
    with ExitStack() as stack:
        yield Track(stack, rounds, only)
