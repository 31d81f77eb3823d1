"""One process whose threads outrun its shard, so that other shards write out its trace."""

import json
import signal
import struct
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from support.analyzer import analyze
from support.tracer import BUILD, VENVS, WORKLOADS, Service, Tracer
from support.traces import load_traces, totals

THREADS, ROUNDS = 8, 2500  # four drafts' worth, and more than a sixteenth of a ring
CONFIG = "{shards: 4, ring_size: %s}"
soak = pytest.mark.soak


def story_of(number, rounds):
    """What that thread of crowd.c does: (name, file, ret, offset) of each call."""
    story = [("open", "shared", True, None)]
    for at in range(rounds):
        if at % 100 == 0:
            own = f"{number}-{at}"
            story += [("open", own, True, None), ("pwrite", own, 1, at), ("read", own, -1, 0)]
            story += [("close", own, 0, None), ("stat", own, 0, None)]
        story.append(("pread", "shared", 1 + number % 8, at))
    return story


def told(traces):
    """The same by thread id, in the order of the traces' lines."""
    stories = defaultdict(list)
    for trace in traces:
        for event in trace.file_events:
            name, args = event["name"], event["args"]
            if "unfinished" not in args:
                ret = args["ret"] >= 0 if name == "open" else args["ret"]
                call = (name, Path(event["path"]).name, ret, args.get("offset"))
                stories[event["tid"]].append(call)
    return stories


class Crowd:
    """The workload, in a recording for each name and its flags."""

    def __init__(self, service, tracer, deed, rounds=ROUNDS, **recordings):
        self.service, self.tracer, self.rounds = service, tracer, rounds
        (tracer.data / "shared").write_bytes(bytes(rounds + 8))
        self.job = tracer.spawn(WORKLOADS / "crowd", THREADS, rounds, deed)
        self.ids = {
            name: tracer.start(self.job.pid, ("-o", f"{name}/t", "-d", "data", *flags))
            for name, flags in {"out": (), **recordings}.items()
        }

    def run(self, stopped=True):
        """With the daemon stopped, its shard is sure to find itself behind."""
        if stopped:
            self.service.process.send_signal(signal.SIGSTOP)
        self.job.communicate("\n")
        self.service.process.send_signal(signal.SIGCONT)
        rows = struct.iter_unpack("qq", (self.tracer.folder / "progress").read_bytes())
        self.threads = [(number, *row) for number, row in enumerate(rows) if row[0]]

    def traces(self, name="out"):
        summary = self.tracer.ctl("stop", self.ids[name]).stderr
        return load_traces(self.tracer.folder / name), summary

    def assert_exact(self, traces):
        """A thread that was cut off may have one more call, which need not have succeeded."""
        stories = told(traces)
        for number, tid, calls in self.threads:
            story, expected = stories.pop(tid, []), story_of(number, self.rounds)
            assert story[:calls] == expected[:calls]
            assert [call[0] for call in story[calls:]] in ([], [c[0] for c in expected[calls:][:1]])
        assert not stories and not any(trace.lost for trace in traces)


@pytest.fixture(scope="module")
def roomy():
    with Service(config=CONFIG % "16M", launcher=("unshare", "--net")) as service:
        yield service


@pytest.fixture
def crowd(stack, tmp_path):
    def make(service, *arguments, **options):
        tracer = stack.enter_context(Tracer(tmp_path, service.socket))
        stack.callback(service.process.send_signal, signal.SIGCONT)
        return Crowd(service, tracer, *arguments, **options)

    return make


@pytest.mark.parametrize(
    ("deed", "status", "files"), [("kill", -9, 1), ("exec", 0, 1), ("fork", 0, 2)]
)
def test_each_thread_keeps_its_order_in_one_file(roomy, crowd, deed, status, files):
    made = crowd(roomy, deed, rounds=ROUNDS * (2 if deed == "kill" else 1))
    made.run()
    traces, summary = made.traces()

    made.assert_exact(traces)
    assert (made.job.returncode, len(traces)) == (status, files)
    assert totals(summary) == (sum(len(trace.events) for trace in traces), 0)
    assert all(trace.events[-1]["name"] == "exit" for trace in traces)
    assert sum(len(trace.named("exec")) for trace in traces) == (deed != "kill")


def test_other_recordings_of_it_are_exact_too(roomy, crowd):
    made = crowd(
        roomy,
        "exit",
        plain=("--no-compress", "--layers", "stacks"),
        sums=("--aggregate", "1s"),
        kept=("--keep-last", "10m", "--dump-on", "end"),
    )
    made.run()

    made.assert_exact(made.traces()[0])
    made.assert_exact(made.traces("kept")[0])
    (summed,), (plain,) = made.traces("sums")[0], made.traces("plain")[0]
    issued = Counter(call[:2] for number in range(THREADS) for call in story_of(number, ROUNDS))
    found = Counter()
    for line in summed.sums + summed.file_events:
        found[line["name"], Path(line["path"]).name] += line["args"].get("dft_cnt", 1)
    assert found == issued
    # A slow call comes later, once it has its stack.
    calls = [event for event in plain.file_events if event["cat"] == "POSIX"]
    assert Counter((event["name"], Path(event["path"]).name) for event in calls) == issued


@pytest.mark.parametrize(
    ("ring", "rounds", "stopped"),
    [("1M", ROUNDS, True), pytest.param("256K", 60_000, False, marks=soak)],
)
def test_what_is_lost_is_counted_and_the_rest_keeps_its_order(serve, crowd, ring, rounds, stopped):
    made = crowd(serve(CONFIG % ring), "exit", rounds=rounds)
    made.run(stopped)
    (trace,), summary = made.traces()
    stories = told([trace])

    for number, tid, _ in made.threads:
        issued = iter(story_of(number, rounds))
        assert all(call in issued for call in stories[tid])
    assert len(trace.file_events) + trace.lost == sum(calls for *_, calls in made.threads)
    assert totals(summary) == (len(trace.events), trace.lost)
    assert trace.lost or not stopped


@soak
def test_every_reader_loads_such_a_trace(serve, crowd):
    made = crowd(serve(CONFIG % "64M"), "exit", rounds=30_000)
    made.run()
    (trace,), _ = made.traces()
    tracer, tools = made.tracer, VENVS / "core/bin"
    moved = sum(e["args"]["ret"] for e in trace.named("pread", "pwrite"))

    made.assert_exact([trace])
    query = "SELECT count(*) AS calls FROM events WHERE name = 'pread'"
    answer = tracer.call(BUILD / "bin/dftracer-inspect", "sql", "--json", query, "out")
    assert (json.loads(answer.stdout), answer.stderr) == ({"calls": THREADS * 30_000}, "")
    tracer.call(tools / "dftracer_validate", "-d", "out", env={"USER": "test"})
    counted = tracer.call(tools / "dftracer_event_count", "-d", "out", env={"USER": "test"})
    assert int(counted.stdout) == len(trace.events) + 2
    posix = analyze(tracer, "out")["layers"]["posix"]
    assert (posix["count"], posix["size_bytes"]) == (len(trace.events), moved)
