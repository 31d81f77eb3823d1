"""What the mpi and hdf5 layers add to a call, beside a recording of its syscalls alone."""

import re
import shutil
import tempfile

from measure import goal, interleave, spread
from support.tracer import BUILD, Service, Tracer
from support.traces import totals
from support.wrapped import LOCAL

REPEATS = 15
GOAL_NS = 500


def timed(tracer, layers):
    flags = ("-o", "out/t", "-d", "data", "--layers", layers)
    result = tracer.run(BUILD / "tests/bench/wrapped_calls", "data/f", flags=flags, env=LOCAL)
    assert totals(result.stderr)[1] == 0, result.stderr
    shutil.rmtree(tracer.out)
    return {name: float(ns) for name, ns in map(str.split, result.stdout.splitlines())}


def main():
    with Service() as service, tempfile.TemporaryDirectory() as folder:
        tracer = Tracer(folder, service.socket)
        contenders = {name: lambda name=name: timed(tracer, name) for name in ("posix", "mpi,hdf5")}
        plain, wrapped = interleave(contenders, REPEATS).values()
    for name in plain[0]:
        calls = name.count("H5") or 1
        added = spread((ours[name] - base[name]) / calls for ours, base in zip(wrapped, plain))
        base = spread(run[name] / calls for run in plain).median
        words = re.sub("(?<!MPI)(?<!File)(?<!File_read)_", " ", name)
        goal(f"ns added to a call of {base:.0f}: {words}", GOAL_NS, added, spec=".0f")


if __name__ == "__main__":
    main()
