"""What a recording of steps and file calls adds to PyTorch training from small files.

Two copies of a job take short turns, and one of them is recorded. In the other's turns the hooks
are off and the daemon is stopped. The copies then swap roles, since one may simply be faster.
"""

import argparse
import math
import signal
import sys
from contextlib import contextmanager, nullcontext

from contenders import require, take_traces
from lent_hooks import attached, counting, programs_of
from long_jobs import TRAINING, cpu_seconds, one_round
from measure import goal, spread
from paired import RELEASED, open_track
from released.recordings import RELEASED_CTL
from support.tracer import BUILD, CTL

SAMPLES = 128  # files that an epoch reads, which is one turn
HEAT = 20  # rounds before the copies swap
WARMING_EPOCHS = 4  # a long job pays for the start only once
COUNTED_EPOCHS = 32


class Recorder:
    def __init__(self, track, name):
        self.tracer, self.name, self.epochs = track.tracer, name, 0
        self.service = track.service(name)
        self.programs = programs_of(self.service.process.pid, "on_sys_")

    def ctl(self, *arguments):
        program = RELEASED_CTL if self.name in RELEASED else CTL
        env = {"DFTRACER_SOCKET": str(self.service.socket)}
        return self.tracer.call(program, *arguments, env=env).stdout.strip()

    def epoch(self, job):
        self.epochs += 1
        return one_round(job)

    @contextmanager
    def recording(self, job):
        self.epochs = 0
        with attached(self.programs):
            recording = self.ctl("start", "--pid", job.pid, "-o", "out/t", "-d", "data")
            for _ in range(WARMING_EPOCHS):
                self.epoch(job)
        yield
        self.service.process.send_signal(signal.SIGCONT)
        self.ctl("stop", recording)
        require(take_traces(self.tracer)[1], 3 * SAMPLES * self.epochs, self.name)

    def turn(self, job):
        """What the daemon has yet to do falls in the job's next turn."""
        with attached(self.programs):
            self.service.process.send_signal(signal.SIGCONT)
            seconds = self.epoch(job)
            self.service.process.send_signal(signal.SIGSTOP)
        return seconds

    def spent(self, job):
        counts = [program.counts() for program in self.programs]
        daemon = cpu_seconds(self.service.process.pid) * 1e9
        return [*map(sum, zip(*counts)), daemon, cpu_seconds(job.pid) * 1e9]

    def print_costs(self, job):
        with self.recording(job), attached(self.programs), counting():
            before = self.spent(job)
            for _ in range(COUNTED_EPOCHS):
                self.epoch(job)
            spent = [(b - a) / COUNTED_EPOCHS for a, b in zip(before, self.spent(job))]
        programs, runs, daemon, cpu = spent
        print(
            f"{self.name}: an epoch has {runs / 2:,.0f} syscalls and {cpu / 1e6:.0f} ms of CPU; "
            f"our programs take {programs / cpu:.2%} of that, and the daemon {daemon / cpu:.2%}"
        )


class NoRecorder:
    """Its true result is 1, so it shows what the method can tell apart."""

    name = "nothing"
    recording = staticmethod(nullcontext)
    turn = staticmethod(one_round)


def heat(recorder, recorded, other):
    """The recorded copy's time, of the other's just before and after."""
    ratios = []
    with recorder.recording(recorded):
        recorder.turn(recorded)
        before = one_round(other)
        for _ in range(HEAT):
            seconds, after = recorder.turn(recorded), one_round(other)
            ratios.append(seconds / math.sqrt(before * after))
            before = after
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=120, help="for each copy")
    with open_track(parser.parse_args().rounds) as track:
        site = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(BUILD / "python/site")}
        jobs = []
        for _ in range(2):
            jobs.append(track.tracer.spawn(sys.executable, "-c", TRAINING, SAMPLES, env=site))
            one_round(jobs[-1])
        modern, portable, *released = (
            Recorder(track, name) for name in ("modern", "portable", *RELEASED[1:])
        )
        for recorder in (modern, portable, *released):
            recorder.print_costs(jobs[0])
        slower = {recorder: [] for recorder in (NoRecorder, modern, portable)}
        for _ in range(0, track.rounds, HEAT):
            for recorder, ratios in slower.items():
                pairs = zip(heat(recorder, *jobs), heat(recorder, *reversed(jobs)))
                ratios += [math.sqrt(first * second) for first, second in pairs]
    print(f"       the same method with nothing recorded: {spread(slower.pop(NoRecorder)):.3f}")
    for recorder, ratios in slower.items():
        measure = f"PyTorch from small files, {recorder.name}, of the untraced time"
        goal(measure, 1.01, spread(ratios), spec=".3f")


if __name__ == "__main__":
    main()
