"""The recordings of job.c that the fixtures hold, for any build to repeat."""

import signal
from collections import Counter
from pathlib import Path

from support.tracer import BUILD, Service, Tracer
from support.traces import Trace

RELEASED = BUILD / "released"
RELEASED_CTL = RELEASED / "build/bin/dftracer-ctl"
RELEASED_DAEMON = RELEASED / "build/bin/dftracerd"
FIXTURES = Path(__file__).with_name("fixtures")

FLAGS = {
    "calls.pfw": ("--no-compress",),
    "layers.pfw.gz": ("--layers", "faults,stdio"),
    "sums.pfw.gz": ("--aggregate", "1h"),
}
LOST = "lost.pfw.gz"
HASHES = {"hhash", "fhash", "newpath_hash", "exec_hash"}


def record(tracer: Tracer, ctl: Path, job: Path, name: str, **options: object) -> Trace:
    tracer.call(ctl, "run", "-o", "out/t", "-d", "data", *FLAGS[name], "--", job, **options)
    return tracer.trace()


def record_with_loss(tracer: Tracer, service: Service, ctl: Path, job: Path) -> Trace:
    """The service must have a ring of 64K."""
    run = tracer.spawn(ctl, "run", "-o", "out/t", "-d", "data", "--", job, 2000)
    for change in (signal.SIGSTOP, signal.SIGCONT):
        run.stdout.readline()
        service.process.send_signal(change)
        print(file=run.stdin)
    assert run.wait(60) == 0
    return tracer.trace()


def content(trace: Trace) -> tuple[list[tuple], Counter]:
    """Its events and the totals of its sums, without what differs between two runs."""
    # How stdio asks for a file's block size depends on the libc.
    ignored = ("stat", "fstat")
    events = [
        (event["cat"], event["name"], Path(event.get("path", "")).name, steady(event["args"]))
        for event in trace.events
        if event["name"] not in ignored
    ]
    sums: Counter = Counter()
    for line in trace.sums:
        if line["name"] not in ignored:
            for key in ("dft_cnt", "ret_sum"):
                sums[line["name"], Path(line["path"]).name, key] += line["args"].get(key, 0)
    return events, sums


def steady(args: dict) -> dict:
    """mmap returns an address, and only some file systems give `storage_bytes`."""
    unsteady = HASHES | {"ret"} if "prot" in args else HASHES
    return {key: None if key in unsteady else args[key] for key in args if key != "storage_bytes"}


def assert_as_released(trace: Trace, name: str) -> None:
    """A trace may say more than the release's did, but nothing less and nothing else."""
    released = Trace(FIXTURES / name)
    (events, sums), (old_events, old_sums) = content(trace), content(released)
    assert [event[:3] for event in events] == [event[:3] for event in old_events]
    for event, old in zip(events, old_events):
        assert event[3].items() >= old[3].items(), (event, old)
    assert sums == old_sums
    assert trace.path.suffix == released.path.suffix and not trace.lost
    assert trace.metadata()["model"] == released.metadata()["model"]
    for notice, old in ((trace.start, released.start), (trace.end, released.end)):
        assert notice["args"].keys() >= old["args"].keys()
