"""What the release wrote is still read, and today's build writes the same."""

import re

import pytest
from support.tracer import BUILD, CTL, Service, Tracer
from support.traces import Trace

from .recordings import FIXTURES, FLAGS, LOST, assert_as_released, record

JOB = BUILD / "tests/released/job"
SAMPLES, LOG = 8 * 4096, 100

pytestmark = pytest.mark.usefixtures("own_network")


@pytest.mark.parametrize("name", FLAGS)
def test_inspect_reads_its_traces(inspect, name):
    trace, found = Trace(FIXTURES / name), inspect(FIXTURES / name)
    assert (found["bytes_read"], found["bytes_written"]) == (SAMPLES, SAMPLES + LOG)
    assert (found["problems"], found["summed_events"]) == ([], trace.summed)
    assert bool(trace.summed) == (name == "sums.pfw.gz")
    beyond_syscalls = {row["layer"]: (row["calls"], row["bytes"]) for row in found["layers"][1:]}
    if name == "layers.pfw.gz":
        assert beyond_syscalls == {"mmap": (1, None), "stdio": (3, LOG)}
    else:
        assert not beyond_syscalls
    if not trace.summed:
        regions = {
            row["name"]: row["bytes_read"] + row["bytes_written"] for row in found["regions"]
        }
        assert regions.items() >= {"read_samples": SAMPLES, "epoch": LOG}.items()


def test_inspect_reports_what_it_lost(inspect):
    lost = Trace(FIXTURES / LOST).lost
    (problem,) = inspect(FIXTURES / LOST)["problems"]
    assert lost > 0 and f"{lost:,} events" in str(problem)


@pytest.mark.parametrize("name", FLAGS)
def test_todays_build_records_the_same(tracer, name):
    assert_as_released(record(tracer, CTL, JOB, name), name)


@pytest.mark.parametrize("examples", [False, True], ids=["as shipped", "with its examples"])
def test_the_service_runs_with_its_config_file(tmp_path, examples):
    config = (FIXTURES / "dftracerd.yaml").read_text()
    if examples:
        config, count = re.subn(r"^#(?=\w|  )", "", config, flags=re.MULTILINE)
        assert count == 15
    with Service(config=config) as service, Tracer(tmp_path, service.socket) as tracer:
        assert_as_released(record(tracer, CTL, JOB, "calls.pfw"), "calls.pfw")
