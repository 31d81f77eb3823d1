"""Large jobs: every event is there, the daemon lets go of everything, and cost grows linearly."""

import gzip
import json

import pytest
from support.holdings import holdings, memory, wait_for_holdings
from support.processes import cpu_seconds
from support.traces import Trace, assert_rightly_named, totals
from support.users import recorded_load

DEPTH = 200
# Tables by slot, touched as pids go round, and the top of each of the allocator's arenas.
MEMORY_SLACK = 16 << 20

# The largest size, and a quick one.
SIZES = {
    "short": (50_000, 2000),
    "live": (2000, 200),
    "threads": (2000, 2000),
    "files": (1_000_000, 20_000),
    "deep": (100_000, 1000),
    "cycles": (1000, 50),
}


def record_load(user, command, count):
    """Returns the job's CPU time."""
    folder = user.data
    if command == "deep":
        folder = user.data.joinpath(*["data"] * (DEPTH - 1))
        user.call("mkdir", "-p", folder)
    load, recording = recorded_load(user)
    load.do("files", 1)  # so that a parent has a trace too
    issued = load.do(command, count) + 1
    job_seconds = cpu_seconds(load.pid)
    load.exit()
    children = count if command in ("short", "live") else 0
    assert totals(user.ctl("stop", recording).stderr) == (issued + 3 * children, 0)

    paths = list(user.out.iterdir())
    written = [write for path in paths for write in writes_in(path)]
    written.remove((f"{user.data}/0", 0))
    expected = [(f"{folder}/{number}", number) for number in range(count)]
    assert sorted(written) == sorted(expected * (2 if command == "threads" else 1))
    assert len(paths) == children + 1
    return job_seconds


def writes_in(path):
    """Line by line, since the largest trace would take gigabytes as a `Trace`."""
    names = {}
    with gzip.open(path) as lines:
        for line in lines:
            if b'"name":"FH"' in line:
                args = json.loads(line)["args"]
                names[args["value"]] = args["name"]
            elif b'"name":"pwrite"' in line:
                args = json.loads(line)["args"]
                yield names[args["fhash"]], args["offset"]
    assert json.loads(line)["name"] == "end"


def record_cycles(user, _, count):
    puppet = user.puppet()
    for cycle in range(count):
        recording = user.start(puppet.pid)
        puppet.do("write", 1, f"data/{cycle}")
        user.ctl("stop", recording)
    found = [event["path"] for trace in user.traces() for event in trace.named("pwrite")]
    assert sorted(found) == sorted(f"{user.data}/{cycle}" for cycle in range(count))
    return cpu_seconds(puppet.pid)


def measure(service, user, command, count):
    """Returns the CPU time of the daemon and its writers, and of the job."""
    before, memory_before = holdings(service), memory(service)
    began = cpu_seconds(service.process.pid)
    job = (record_cycles if command == "cycles" else record_load)(user, command, count)
    wait_for_holdings(service, before)
    daemon, grown = cpu_seconds(service.process.pid) - began, memory(service) - memory_before
    print(
        f"{command} {count}: daemon {daemon:.2f} s, job {job:.2f} s, kept {grown >> 10} KiB,",
        f"peak {memory(service, 'VmHWM') >> 20} MiB",
    )
    assert grown < MEMORY_SLACK
    user.call("rm", "-r", "data", "out")
    return daemon, job


@pytest.mark.parametrize("command", SIZES)
def test_everything_is_recorded_and_released(serve, user, command):
    service = serve("shards: 2")
    measure(service, user(service), command, SIZES[command][1])


@pytest.mark.soak
@pytest.mark.parametrize("command", SIZES)
def test_ten_times_the_size_costs_ten_times_as_much(serve, user, command):
    service, size = serve("shards: 2"), SIZES[command][0]
    small = measure(service, user(service), command, size // 10)
    large = measure(service, user(service), command, size)
    # Quadratic growth would give 100. The times come in ticks of 10 ms.
    assert all(more < 20 * (less + 0.02) for less, more in zip(small, large))


@pytest.mark.soak
def test_files_past_the_kernels_table_keep_their_names(serve, user):
    service = serve("{shards: 2, ring_size: 128M}")
    alice, before, hoarders = user(service), holdings(service), 15  # of 15,000 open files each
    load, recording = recorded_load(alice)
    load.do("files", 1)
    issued = load.do("hoard", hoarders) + hoarders * (2 * 15_000 + 1)
    assert totals(alice.ctl("stop", recording).stderr) == (issued, 0)
    for path in alice.out.iterdir():
        assert_rightly_named([Trace(path)], alice.data)
    wait_for_holdings(service, before)


@pytest.mark.soak
def test_the_recording_after_the_last_is_refused_with_a_reason(serve, user):
    service = serve()
    root, before = user(service, 0), holdings(service)
    sleepers = [root.spawn("sleep", "infinity", stdin=None, stdout=None) for _ in range(1025)]
    for sleeper in sleepers[1:]:
        root.start(sleeper.pid)
    print(f"1024 recordings: {memory(service) >> 20} MiB")
    assert "at its limit, with 1024 recordings" in root.refused("start", "--pid", sleepers[0].pid)
    root.ctl("stop", "--all")
    wait_for_holdings(service, before)
    assert root.can_trace()
