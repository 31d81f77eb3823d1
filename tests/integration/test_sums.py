"""--aggregate, --min-duration and DFTracer's aggregation settings: totals equal a full trace's."""

import fcntl
import gzip
import shutil
import signal
import sys
from collections import Counter

import pytest
from support.tracer import CTL, WORKLOADS, Service, Tracer, wait_until
from support.traces import READS, WRITES

FLAGS = ("-o", "out/t", "-d", "data")
MANY_CALLS = WORKLOADS / "many_calls"


def totals(traces):
    """Calls and bytes by file, name, way in and error, whether they are whole or summed."""
    calls, moved = Counter(), Counter()
    for trace in traces:
        for event in trace.events + trace.sums:
            args = event["args"]
            key = event.get("path"), event["name"], *map(args.get, ("syscall", "op", "errno"))
            calls[key] += args.get("dft_cnt", 1)
            if event["name"] in READS | WRITES:
                moved[key] += max(args.get("ret_sum", args.get("ret", 0)), 0)
    return calls, +moved


def growing_traces(tracer):
    """None are given while one is in the middle of a write."""
    try:
        return tracer.traces(complete=False)
    except (AssertionError, EOFError, gzip.BadGzipFile):
        return []


def record(tracer, command, *flags, **options):
    for folder in (tracer.out, tracer.data):
        shutil.rmtree(folder, ignore_errors=True)
    tracer.data.mkdir()
    tracer.run(*command, flags=FLAGS + flags, status=None, **options)
    return tracer.traces()


@pytest.mark.parametrize("workload", [("syscalls",), ("uring", 0), ("aio",)], ids=lambda w: w[0])
def test_every_call_is_summed_under_its_own_name(each_tracer, workload):
    command = (WORKLOADS / workload[0], *workload[1:])
    whole = totals(record(each_tracer, command))
    (trace,) = record(each_tracer, command, "--aggregate", "1s")
    assert totals([trace]) == whole
    reasons = {"unfinished", "result_uncertain", "newpath_hash"}
    assert all(reasons & set(event["args"]) for event in trace.file_events)
    assert not {"rename", "link"} & {line["name"] for line in trace.sums}


@pytest.mark.parametrize("files, rounds", [(1, 35_000), (300, 14)])
def test_sums_are_exact_among_threads_and_processes(each_tracer, files, rounds):
    """With many files, tallies keep taking each other's places, also those of other processes."""
    script = f"for p in 1 2 3; do {MANY_CALLS} 2 {files} {rounds} & done; wait"
    traces = [t for t in record(each_tracer, ("sh", "-c", script), "--aggregate", "10ms") if t.sums]
    assert len(traces) == 3
    for trace in traces:
        assert trace.summed + trace.lost == files * (1 + 2 * 3 * rounds)
        assert all(line["ts"] % 10_000 == 0 for line in trace.sums)
        if files == 1 or not trace.lost:
            calls, moved = totals([trace])
            assert list(moved.values()) == [2 * 4 * rounds] * files
            assert calls[str(each_tracer.data / "0"), "read", None, None, 9] == 2 * rounds


SMALL_FILES = """
import os
for number in range(5000):
    fd = os.open(f"data/{number}", os.O_RDWR | os.O_CREAT)
    for _ in range(number % 20 + 1):
        os.write(fd, b"ab")
    os.lseek(fd, 0, 0)
    os.close(fd)
"""


def test_small_files_add_up_whoever_sums_their_calls(tracer):
    """The kernel takes over after a file's first calls, and the daemon's table of sums fills up."""
    calls, moved = totals(record(tracer, (sys.executable, "-c", SMALL_FILES), "--aggregate", "60s"))
    expected = Counter()
    for number in range(5000):
        path = str(tracer.data / str(number))
        expected.update({(path, name): 1 for name in ("open", "lseek", "close")})
        expected[path, "write"] = number % 20 + 1
    assert {key[:2]: count for key, count in calls.items() if key[0]} == expected
    assert all(size == 2 * expected[key[:2]] for key, size in moved.items())
    assert len(moved) == 5000


def test_a_counter_has_dftracers_fields(tracer):
    (trace,) = record(tracer, (MANY_CALLS, 1, 1, 7), "--aggregate", "24h")
    (line,) = (line for line in trace.sums if line["name"] == "pwrite")
    args = line["args"]
    assert set(line) == {"name", "cat", "pid", "tid", "ph", "args", "ts", "path"}
    assert line["ts"] == trace.start["ts"] - trace.start["ts"] % trace.start["args"]["interval"]
    assert [args[key] for key in ("dft_cnt", "ret_sum", "ret_min", "ret_max")] == [7, 28, 1, 7]
    assert args["dur_min"] <= args["dur_max"] <= args["dur_sum"] < 10**6


def test_times_shorter_than_the_unit_add_up(tracer):
    env = {"DFTRACER_TIME_METRIC": "MS"}
    (trace,) = record(tracer, (MANY_CALLS, 1, 1000, 21), "--aggregate", "24h", env=env)
    writes = [line["args"] for line in trace.sums if line["name"] == "pwrite"]
    assert sum(args["dur_sum"] for args in writes) >= 2  # at 100 ns a call
    assert all(a["dur_min"] <= a["dur_max"] <= a["dur_sum"] <= 21 * a["dur_max"] for a in writes)


def test_summed_reads_name_the_trace_before_an_exec(tracer):
    (tracer.folder / "reader.py").write_text(
        "import os; os.write(os.open('data/f', os.O_CREAT | 1), b'x'); os.execv('/bin/true', ['t'])"
    )
    (trace,) = record(tracer, (sys.executable, "-S", "reader.py"), "--aggregate", "1s")
    assert trace.app.startswith("reader")


@pytest.mark.parametrize(
    "enable, rules, words",
    [
        ("1", "inclusion: ['name IN {read, raed}']", "no call is named raed"),
        ("1", "", "has no rules"),
        ("0", "", "set DFTRACER_ENABLE_AGGREGATION=1"),
    ],
)
def test_rules_that_do_nothing_get_a_warning(tracer, enable, rules, words):
    (tracer.folder / "r").write_text(rules)
    env = {"ENABLE_AGGREGATION": enable, "AGGREGATION_TYPE": "SELECTIVE", "AGGREGATION_FILE": "r"}
    assert words in tracer.run("true", env={f"DFTRACER_{k}": v for k, v in env.items()}).stderr


def test_the_kernel_does_the_summing(tmp_path):
    """The daemon is stopped, and these calls would fill its ring hundreds of times."""
    with Service(config="ring_size: 64K") as service, Tracer(tmp_path, service.socket) as tracer:
        script = f"echo; read go; {MANY_CALLS} 1 1 70000; echo"
        job = tracer.spawn(CTL, "run", *FLAGS, "--aggregate", "1h", "--", "sh", "-c", script)
        job.stdout.readline()
        service.process.send_signal(signal.SIGSTOP)
        job.stdin.write("\n")
        job.stdout.readline()
        service.process.send_signal(signal.SIGCONT)
        assert job.wait() == 0
        (trace,) = (trace for trace in tracer.traces() if trace.sums)
    assert (trace.summed, trace.lost) == (1 + 3 * 70_000, 0)


def test_slow_calls_stay_whole(tracer):
    code = """if 1:
        import fcntl, os
        fd = os.open("data/lock", os.O_RDONLY)
        for _ in range(100): fcntl.flock(fd, fcntl.LOCK_UN)
        print(flush=True)
        fcntl.flock(fd, fcntl.LOCK_EX)"""
    with (tracer.data / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = (sys.executable, "-S", "-c", code)
        job = tracer.spawn(CTL, "run", *FLAGS, "--min-duration", "900ms", "--", *command)
        job.stdout.readline()
        # A sum is written when its interval ends, though the program makes no further call.
        wait_until(lambda: sum(t.summed for t in growing_traces(tracer)) == 101)
        tracer.call("sleep", 1)
    assert job.wait() == 0
    trace = tracer.trace()
    (slow,) = trace.file_events
    assert (slow["name"], slow["dur"] >= 900_000, trace.summed) == ("flock", True, 101)
    assert trace.start["args"]["min_duration"] == 900_000


def test_stop_and_sigkill_keep_every_sum(tracer):
    code = (
        "f = open('data/f', 'wb', 0)\nwhile input():\n [f.write(b'x') for _ in range(999)]; print()"
    )
    job = tracer.spawn(sys.executable, "-Suc", code)
    for end in ("stop", "kill"):
        tracer.start(job.pid, flags=(*FLAGS, "--aggregate", "1h"))
        job.stdin.write("go\n")
        job.stdout.readline()
        if end == "kill":
            job.kill()
        else:
            tracer.ctl("stop", "--pid", job.pid)
    wait_until(lambda: [t.end for t in growing_traces(tracer) if t.end][1:])
    assert [sum(totals([trace])[1].values()) for trace in tracer.traces()] == [999, 999]


@pytest.mark.parametrize(
    "kind, rules, whole",
    [
        ("FULL", None, set()),
        ("selective", None, set()),
        ("SELECTIVE", "inclusion: [\"name LIKE '*write'\"]", {"open", "stat", "read"}),
        ("SELECTIVE", "inclusion:\r\n- dur < 1e9\r\nExclusion:\r\n- name IN {read}", {"read"}),
        ("SELECTIVE", "exclusion: [app == many_calls AND rank == 3 AND name != open]", None),
    ],
)
def test_dftracers_settings(tracer, kind, rules, whole):
    env = {"ENABLE_AGGREGATION": "1", "AGGREGATION_TYPE": kind, "TRACE_INTERVAL_MS": "250"}
    if rules:
        (tracer.folder / "rules.yaml").write_text(rules)
        env["AGGREGATION_FILE"] = "rules.yaml"
    env = {"RANK": "3", **{f"DFTRACER_{key}": value for key, value in env.items()}}
    (trace,) = record(tracer, (MANY_CALLS, 1, 2, 50), env=env)
    found = {event["name"].replace("fstat", "stat") for event in trace.file_events}
    assert found == ({"pwrite", "stat", "read"} if whole is None else whole)
    assert len(trace.file_events) + trace.summed == 2 * (1 + 3 * 50)
    assert trace.start["args"]["interval"] == 250_000


@pytest.mark.parametrize(
    "variables, rules, words",
    [
        ({"AGGREGATE": "1us"}, "", "from 1ms to 24h"),
        ({"MIN_DURATION": "100"}, "", "a time with its unit"),
        ({"TRACE_INTERVAL_MS": "1s"}, "", "TRACE_INTERVAL_MS"),
        ({"AGGREGATION_TYPE": "some"}, "", "FULL or SELECTIVE"),
        ({}, "\ninclusion: [size > 1]", 'line 2: the rule "size > 1" needs cat, name'),
        ({}, "include: [dur > 1]", "use inclusion or exclusion"),
    ],
)
def test_bad_settings_are_refused(tracer, variables, rules, words):
    (tracer.folder / "r").write_text(rules)
    env = {"ENABLE_AGGREGATION": "1", "AGGREGATION_TYPE": "SELECTIVE", "AGGREGATION_FILE": "r"}
    env = {f"DFTRACER_{key}": value for key, value in {**env, **variables}.items()}
    assert words in tracer.run("true", env=env, status=2).stderr
