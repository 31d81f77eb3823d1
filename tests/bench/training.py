"""What a recording of steps and file calls adds to PyTorch training from small files."""

import argparse
import random
import statistics
import sys
from collections import defaultdict

from contenders import require, take_traces
from lent_hooks import attached, counting, programs_of
from long_jobs import TRAINING, cpu_seconds, one_round
from measure import goal, spread
from paired import RELEASED, open_track
from released.recordings import RELEASED_CTL
from support.tracer import BUILD, CTL

SAMPLES = 512  # files that an epoch reads
CONTENDERS = ("modern", "portable", *RELEASED[1:])


class Recorder:
    def __init__(self, track, name, job):
        self.tracer, self.job, self.name = track.tracer, job, name
        self.service = track.service(name)
        self.programs = programs_of(self.service.process.pid, "on_sys_")

    def ctl(self, *arguments):
        program = RELEASED_CTL if self.name in RELEASED else CTL
        env = {"DFTRACER_SOCKET": str(self.service.socket)}
        return self.tracer.call(program, *arguments, env=env).stdout.strip()

    def record(self, action, epochs=1):
        with attached(self.programs):
            recording = self.ctl("start", "--pid", self.job.pid, "-o", "out/t", "-d", "data")
            one_round(self.job)  # a long job pays for the start only once
            result = action()
            self.ctl("stop", recording)
        require(take_traces(self.tracer)[1], 3 * SAMPLES * (epochs + 1), self.name)
        return result

    def spent(self):
        counts = [program.counts() for program in self.programs]
        daemon = cpu_seconds(self.service.process.pid) * 1e9
        return [*map(sum, zip(*counts)), daemon, cpu_seconds(self.job.pid) * 1e9]

    def print_costs(self, epochs=8):
        """CPU time moves far less than the time of an epoch does."""

        def spent_in_epochs():
            with counting():
                before = self.spent()
                for _ in range(epochs):
                    one_round(self.job)
                return [(b - a) / epochs for a, b in zip(before, self.spent())]

        programs, runs, daemon, job = self.record(spent_in_epochs, epochs)
        print(
            f"{self.name}: an epoch has {runs / 2:,.0f} syscalls and {job / 1e6:.0f} ms of CPU; "
            f"our programs take {programs / job:.2%} of that, and the daemon {daemon / job:.2%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=48)
    with open_track(parser.parse_args().rounds) as track:
        site = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(BUILD / "python/site")}
        job = track.tracer.spawn(sys.executable, "-c", TRAINING, env=site)
        recorders = [Recorder(track, name, job) for name in CONTENDERS]
        slower = defaultdict(list)
        one_round(job), one_round(job)
        for recorder in recorders:
            recorder.print_costs()
        before = one_round(job)
        for _ in range(track.rounds):
            for recorder in random.sample(recorders[:2], 2):
                recorded, after = recorder.record(lambda: one_round(job)), one_round(job)
                slower[recorder.name].append(recorded / statistics.mean((before, after)))
                before = after
    for name, each in slower.items():
        measure = f"PyTorch from small files, {name}, of the untraced time"
        goal(measure, 1.01, spread(each), spec=".3f")


if __name__ == "__main__":
    main()
