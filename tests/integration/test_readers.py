"""DFTracer's own readers, from PyPI, on our traces."""

import sys

import pytest
from support.analyzer import analyze
from support.tracer import VENVS, Tracer

TOOLS = VENVS / "core" / "bin"
RANKS, WRITES, READS = 3, 40, 25

JOB = f"""
import os
for rank in range({RANKS}):
    if os.fork() == 0:
        fd = os.open(b'data/"odd\\xff%d' % rank, os.O_RDWR | os.O_CREAT)
        for i in range({WRITES} // 2):
            os.write(fd, bytes(1000)); os.writev(fd, [bytes(400), bytes(600)])
        for i in range({READS}):
            os.pread(fd, 300, i)
        os.stat(fd); os.close(fd); os._exit(0)
    os.wait()
"""
# Beside those: an open, a stat, a close and an exit.
EVENTS = RANKS * (WRITES + READS + 4)


@pytest.fixture(scope="module")
def recorded(services, tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("readers"), services("auto").socket, USER="test") as tracer:
        tracer.run(sys.executable, "-S", "-c", JOB)
        yield tracer


def test_dftracer_utils_validates_and_counts_them(recorded):
    recorded.call(TOOLS / "dftracer_validate", "-d", "out")
    counted = recorded.call(TOOLS / "dftracer_event_count", "-d", "out").stdout
    assert int(counted) == EVENTS + 2 * RANKS  # with each start and end


def test_the_analyzers_totals_are_the_workloads(recorded):
    totals = analyze(recorded, "out", view="file_name")
    posix = totals["layers"]["posix"]
    assert (posix["count"], posix["size_bytes"]) == (EVENTS, RANKS * (WRITES * 1000 + READS * 300))
    assert (totals["unique_file_count"], totals["unique_process_count"]) == (RANKS, RANKS)
