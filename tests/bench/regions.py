"""What a region and a stdio event cost, beside DFTracer's and LTTng's."""

import gzip
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from measure import goal, interleave, ratios, spread
from support.tracer import BUILD, CTL, ROOT, VENVS, Service

FORMS = {
    "C": ["gcc", "-xc"],
    "C, in a shared library": ["gcc", "-xc", "-fPIC", "-shared", "-Dmain=library_main"],
    "C, four names in turn": ["gcc", "-xc", "-DNAMES"],
    "C, two tags": ["gcc", "-xc", "-DTAGS"],
    "C++, scoped": ["g++", "-xc++"],
    "C++, START and END": ["g++", "-xc++", "-DHEAP"],
}
CALLER = b"int library_main(int, char **); int main(int c, char **v) { return library_main(c, v); }"
# DFTracer's C++ header needs these names from a file that its wheel leaves out.
LOGGER_HEADER = """#include <cstdint>
namespace cpplogger {
enum LoggerType { CPP_LOGGER_ERROR, CPP_LOGGER_WARN, CPP_LOGGER_INFO, CPP_LOGGER_DEBUG };
}
"""
REPEATS = 7
BURST = 300_000
FLOOD = 30_080_000  # a million a second for 30 s, in equal shares for 64 threads


def build(program, command, include, library):
    source = ROOT / "tests/bench/regions.c"
    link = ["-xnone", library, f"-Wl,-rpath,{library.parent}"]
    output = f"{program}.so" if "-shared" in command else program
    subprocess.run(
        [*command, "-O2", f"-I{include}", f"-I{program.parent}", source, *link, "-o", output],
        check=True,
    )
    if output != program:
        caller = ["gcc", "-xc", "-", "-xnone", output, "-Wl,--allow-shlib-undefined", "-o", program]
        subprocess.run(caller, input=CALLER, check=True)
    return program


def count_events(folder, name="step"):
    """Counts the events whose names begin so in the traces in `folder`, and removes them."""
    total = 0
    for path in folder.glob("*.pfw.gz"):
        with gzip.open(path) as trace:
            while block := trace.read(1 << 24) + trace.readline():
                total += block.count(f'"name":"{name}'.encode())
        path.unlink()
    return total


class Cost(NamedTuple):
    cpu: float
    elapsed: float


def median(costs):
    return Cost(*map(statistics.median, zip(*costs)))


class Bench:
    def __init__(self, folder):
        self.folder = folder
        (folder / "data").mkdir()
        self.idle = {k: v for k, v in os.environ.items() if not k.startswith("DFTRACER_")}
        self.idle["DFTRACER_SOCKET"] = str(folder / "socket")
        self.recorded = {
            **self.idle,
            "DFTRACER_ENABLE": "1",
            "DFTRACER_INC_METADATA": "1",
            "DFTRACER_LOG_FILE": str(folder / "trace"),
            "DFTRACER_DATA_DIR": str(folder / "data"),
        }

    def time(self, program, env, count, rounds):
        output = subprocess.check_output([program, str(count), str(rounds)], env=env)
        return median(map(float, line.split()) for line in output.splitlines())

    def unrecorded(self, program):
        return self.time(program, self.idle, 100_000, 41)

    def while_recorded(self, program, count=BURST):
        """The mean over the whole run, so that buffer flushes count; and the regions lost."""
        cost = self.time(program, self.recorded, count, 1)
        return cost, count - count_events(self.folder)

    def after_an_attach(self, program, service):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        env = {**self.idle, "DFTRACER_SOCKET": str(service.socket)}
        with subprocess.Popen([program, str(BURST), "1", "wait"], env=env, **pipes) as job:
            assert job.stdout.readline() == b"waiting\n"
            start = [CTL, "start", "--pid", str(job.pid), "-o", self.folder / "trace"]
            subprocess.run(start, env=env, check=True, capture_output=True)
            cost = Cost(*map(float, job.communicate(b"\n")[0].split()))
        assert count_events(self.folder) == BURST
        return cost

    def under_lttng(self, program):
        alone = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
        command = [
            *alone,
            ROOT / "tests/bench/with_lttng.sh",
            self.folder,
            program,
            str(BURST),
            "1",
        ]
        return Cost(*map(float, subprocess.check_output(command, env=self.idle).split()))

    def lost_of_a_flood(self, threads):
        floods = [BUILD / "tests/regions/floods", str(threads), str(FLOOD), "1000000"]
        subprocess.run(
            floods, env=self.recorded, input=b"\n", stdout=subprocess.DEVNULL, check=True
        )
        return FLOOD - count_events(self.folder)

    def beside_a_recording(self, program):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([program], env=self.recorded, **pipes) as neighbour:
            assert neighbour.stdout.readline() == b"waiting\n"
            cost = self.time(program, self.idle, 100_000, 15)
        assert count_events(self.folder) == 0
        return cost

    def compare(self, ours, theirs):
        """The recorded cells of one row, and the elapsed times of both, run by run."""
        our_runs, their_runs = zip(
            *((self.while_recorded(ours), self.while_recorded(theirs)) for _ in range(REPEATS))
        )
        assert not any(lost for _, lost in their_runs), "DFTracer did not record every region"
        on, their_on = (median(cost for cost, _ in runs) for runs in (our_runs, their_runs))
        assert not any(lost for _, lost in our_runs), "regions were lost"
        elapsed = [[cost.elapsed for cost, _ in runs] for runs in (our_runs, their_runs)]
        cells = [
            f"{on.cpu:.0f}",
            f"{their_on.cpu:.0f}",
            f"{on.cpu / their_on.cpu:.3f}",
            f"{on.elapsed / their_on.elapsed:.3f}",
            f"{self.beside_a_recording(ours).cpu:.1f}",
        ]
        return cells, elapsed


def compare_stdio(bench, build_folder, upstream, count=200_000):
    program, data = bench.folder / "stdio", bench.folder / "data"
    subprocess.run(["gcc", "-O2", ROOT / "tests/bench/regions_stdio.c", "-o", program], check=True)
    preload = {"DFTRACER_INIT": "PRELOAD", "LD_PRELOAD": upstream / "lib64/libdftracer_preload.so"}
    run = [build_folder / "bin/dftracer-ctl", "run", "-q", "--layers", "stdio"]
    ways = [
        ([], bench.idle),
        ([*run, "-o", bench.folder / "trace", "-d", data, "--"], bench.idle),
        ([], {**bench.recorded, **preload}),
    ]

    def measure(launcher, env):
        cost = float(subprocess.check_output([*launcher, program, data / "f", str(count)], env=env))
        return cost, count - count_events(bench.folder, "fwrite")

    plain, ours, theirs = zip(*([measure(*way) for way in ways] for _ in range(REPEATS)))
    assert not any(lost for _, lost in theirs), "DFTracer did not record every call"
    base, on, their_on = (
        statistics.median(cost for cost, _ in runs) for runs in (plain, ours, theirs)
    )
    print(
        f"A buffered fwrite takes {base:.0f} ns. The stdio layer adds {on - base:.0f} ns "
        f"and DFTracer {their_on - base:.0f}: ratio {(on - base) / (their_on - base):.2f}, "
        f"{sum(lost for _, lost in ours)} lost"
    )


def compare_in_turn(bench, programs, ours):
    plain, theirs = programs["C"]
    tagged = programs["C, two tags"][0]
    flags = ["-DLTTNG", f"-I{ROOT / 'tests/bench'}", "-Wl,--no-as-needed", "-llttng-ust"]
    lttng = build(bench.folder / "with-lttng", ["gcc", "-xc", *flags], *ours)
    with Service() as service:
        runs = interleave(
            {
                "plain": lambda: bench.while_recorded(plain)[0].elapsed,
                "two tags": lambda: bench.while_recorded(tagged)[0].elapsed,
                "attached": lambda: bench.after_an_attach(plain, service).elapsed,
                "neighbour": lambda: bench.beside_a_recording(plain).elapsed,
                "DFTracer": lambda: bench.while_recorded(theirs)[0].elapsed,
                "LTTng": lambda: bench.under_lttng(lttng).elapsed,
            },
            REPEATS,
        )
    print("Elapsed ns: " + ", ".join(f"{way} {spread(ns):.0f}" for way, ns in runs.items()))
    goal("a recorded C region, of LTTng's two events", 1, ratios(runs["plain"], runs["LTTng"]))
    goal("a region with two tags, of one with none", 2, ratios(runs["two tags"], runs["plain"]))
    late = ratios(runs["attached"], runs["DFTracer"])
    goal("a C region after a late attach, of DFTracer's", 1 / 20, late, spec=".3f")
    goal("ns for a region beside a recorded process", 10, spread(runs["neighbour"]), spec=".1f")


def print_row(label, cells):
    print(f"{label:23}" + "".join(f"{cell:>10}" for cell in cells), flush=True)


def main(build_folder, venv):
    (upstream,) = venv.glob("lib/python*/site-packages/dftracer")
    tracers = {
        "ours": (ROOT / "lib/include", build_folder / "lib/libdftracer.so"),
        "theirs": (upstream / "include", upstream / "lib64/libdftracer_core.so"),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bench = Bench(folder)
        (folder / "cpp-logger").mkdir()
        (folder / "cpp-logger/logger.h").write_text(LOGGER_HEADER)
        programs = {
            form: [build(folder / f"{who}{i}", command, *paths) for who, paths in tracers.items()]
            for i, (form, command) in enumerate(FORMS.items())
        }
        # First, since a probe stays in the library for a moment after a recording.
        idle = {
            form: [f"{bench.unrecorded(p).cpu:.1f}" for p in pair]
            for form, pair in programs.items()
        }

        print("Nanoseconds of the program's CPU time for a region")
        print_row("", ["idle", "idle", "recorded", "recorded", "CPU", "elapsed", "beside a"])
        print_row("", ["ours", "DFTracer", "ours", "DFTracer", "ratio", "ratio", "recording"])
        elapsed = {}
        for form, pair in programs.items():
            cells, elapsed[form] = bench.compare(*pair)
            print_row(form, idle[form] + cells)
        goal("ns for a C region when nothing records", 3, spread([float(idle["C"][0])]), spec=".1f")
        goal("a recorded C region, of DFTracer's", 1 / 20, ratios(*elapsed["C"]), spec=".3f")
        compare_in_turn(bench, programs, tracers["ours"])
        for threads in 1, 64:
            lost = spread([bench.lost_of_a_flood(threads)])
            goal(f"regions lost of a million a second from {threads} threads", 0, lost, spec=".0f")
        compare_stdio(bench, build_folder, upstream)


if __name__ == "__main__":
    main(BUILD, VENVS / "upstream")
