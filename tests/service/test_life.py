"""The service and its recordings, from start to end."""

import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.processes import children_of, read_or_empty
from support.tracer import DAEMON, wait_until
from support.traces import writes
from support.users import ALICE, BOB


def descriptors(service):
    return len(os.listdir(f"/proc/{service.process.pid}/fd"))


def threads(service):
    return sorted(Path(f"/proc/{service.process.pid}/task").iterdir())


def bpf_links(service):
    folder = Path(f"/proc/{service.process.pid}/fdinfo")
    return sum("link_type" in read_or_empty(path) for path in folder.iterdir())


def context_switches(service):
    status = "".join(read_or_empty(thread / "status") for thread in threads(service))
    return sum(map(int, re.findall(r"ctxt_switches:\t(\d+)", status)))


def test_many_users_record_at_once_each_with_their_own_options(user, service):
    def record(index, owner):
        puppet, recording = owner.recorded_puppet(*["--no-compress"] * (index % 2))
        puppet.do("write", 500 + index, f"data/f{index}")
        return recording

    users = [user(service, 62000 + index) for index in range(16)]
    with ThreadPoolExecutor(16) as pool:
        ids = list(pool.map(record, range(16), users))
        assert [[str(r["id"]) for r in u.recordings()] for u in users] == [[i] for i in ids]
        list(pool.map(lambda owner, recording: owner.ctl("stop", recording), users, ids))
    for index, owner in enumerate(users):
        trace = owner.trace()
        assert writes(trace) == {f"f{index}": 500 + index}
        assert trace.path.suffix == (".pfw" if index % 2 else ".gz")
        assert trace.path.stat().st_uid == owner.uid


def test_an_idle_service_holds_nothing_and_sleeps(serve, user):
    service = serve()
    alice = user(service)
    before = descriptors(service), threads(service)
    assert bpf_links(service) == 0

    puppet, recording = alice.recorded_puppet()
    assert bpf_links(service) > 0 and alice.status()["hooks_attached"]
    puppet.do("write", 1, "data/f")
    alice.refused("start", "--pid", alice.puppet().pid, "-o", "/proc/t")
    alice.ctl("stop", recording)
    alice.run("sh", "-c", "echo > data/g")
    alice.recorded_puppet()[0].exit()

    wait_until(lambda: (descriptors(service), threads(service)) == before)
    assert bpf_links(service) == 0 and not children_of(service.process.pid)
    time.sleep(0.1)
    switches = context_switches(service)
    time.sleep(1.2)
    assert context_switches(service) == switches
    assert not alice.status()["hooks_attached"]


def test_cycles_on_one_process_give_separate_complete_files(alice):
    puppet = alice.puppet()
    for cycle in range(1, 6):
        alice.start(puppet.pid)
        puppet.do("write", cycle, f"data/during{cycle}")
        alice.ctl("stop", "--pid", puppet.pid)
        assert len(alice.traces()) == cycle
        puppet.do("write", 1, "data/between")
    found = sorted(list(writes(trace).items()) for trace in alice.traces())
    assert found == [[(f"during{cycle}", cycle)] for cycle in range(1, 6)]


def test_a_recording_ends_with_its_last_process_and_keeps_its_summary(alice, bob):
    puppet, recording = alice.recorded_puppet()
    puppet.do("write", 2, "data/f")
    puppet.exit()
    wait_until(lambda: not alice.recordings())
    assert writes(alice.trace()) == {"f": 2}
    assert "no recording" in bob.refused("stop", recording)
    assert "200 B written" in alice.ctl("stop", recording).stderr
    assert "no recording" in alice.refused("stop", recording)


def test_run_goes_through_the_service(alice):
    assert alice.run("sh", "-c", "echo abc > data/f; exit 7", status=7).stdout == ""
    assert [event["args"]["ret"] for event in alice.trace().named("write")] == [4]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_every_file(serve, user, number):
    service = serve()
    users = [user(service, uid) for uid in (ALICE, BOB, 0)]
    puppets = [each.recorded_puppet()[0] for each in users]
    for puppet in puppets:
        puppet.do("write", 1000, "data/f")
    service.process.send_signal(number)
    assert service.process.wait(30) == 0
    assert [writes(each.trace()) for each in users] == [{"f": 1000}] * 3
    assert service.log().count("reason shutdown") == 3
    assert not service.socket.exists()
    assert [puppet.do("write", 1, "data/f") for puppet in puppets] == [0] * 3


def test_a_killed_service_is_replaced_but_a_live_one_is_not(serve, user):
    first = serve()
    root = user(first, 0)
    assert "is in use" in root.call(DAEMON, "serve", "--config", "/dev/null", status=1).stderr
    first.process.kill()
    first.process.wait()
    serve(arguments=("--socket", first.socket))
    assert user(first).can_trace()


def test_a_service_that_is_leaving_spares_its_successors_socket(serve, user, gated):
    first = serve()
    alice = user(first)
    puppet, _ = alice.recorded_puppet("-o", gated.path / "t")
    with gated.hanging():
        puppet.do("write", 1, "data/f")
        first.process.terminate()
        wait_until(lambda: socket.socket(socket.AF_UNIX).connect_ex(str(first.socket)))
        serve(arguments=("--socket", first.socket))
    assert first.process.wait(30) == 0
    assert alice.can_trace()


def test_starts_stops_and_refusals_are_logged(service, alice, bob):
    already = len(service.log())
    puppet, recording = alice.recorded_puppet()
    puppet.do("write", 1, "data/f")
    bob.refused("start", "--pid", puppet.pid, "-o", "a\ndftracerd: b\x1b")
    alice.ctl("stop", recording)
    what = f"recording {recording}, uid {ALICE}, target pid {puppet.pid}, output {alice.out}/t"
    start, refusal, stop = service.log()[already:].splitlines()
    assert start == f"dftracerd: start: {what}"
    assert stop == f"dftracerd: stop: {what}, reason stopped, 3 events, 0 lost"
    assert refusal.startswith(
        f"dftracerd: refused: uid {BOB}, request start, target pid {puppet.pid}, "
        "output a\\x0adftracerd: b\\x1b: permission denied"
    )
