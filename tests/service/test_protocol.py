"""Old clients, and clients that misbehave."""

import contextlib
import json
import re
import resource
import socket
import struct

import pytest
from support.protocol import ask, frame, receive
from support.tracer import wait_until
from support.traces import writes
from support.users import ALICE, BOB

# What the first release's dftracer-ctl sent. Never change these.
OLD_STATUS = b"DFTC\1\0\0\0\x0a\0\0\0op=status\0"
OLD_START = b"DFTC\1\0\0\0\x3a\0\0\0op=start\0cwd=/\0output=out/t\0data_dir=all\0pid=%07d\0x=yz\0"
OLD_STOP = b"DFTC\1\0\0\0\x0e\0\0\0op=stop\0all=1\0"
ACTIVITY = {"events", "bytes_read", "bytes_written", "io_calls", "io_ns"}
RECORDING = ACTIVITY | {
    *("id", "uid", "target", "output", "seconds", "lost_events", "unsupported_calls", "files"),
    *("process_count", "processes_left_out", "privileged_execs", "trace_count", "trace_bytes"),
    *("traces", "problems", "unmatched_data_dirs"),
}


def test_a_version_1_client_keeps_working(alice):
    puppet, connection = alice.puppet(), alice.connection()
    connection.sendall(OLD_START % puppet.pid)
    recording = int(receive(connection)["id"])
    puppet.do("write", 2, "data/f")

    connection.sendall(OLD_STATUS)
    status = json.loads(receive(connection)["status"])
    assert set(status) >= {"version", "protocol", "variant", "hooks_attached", "recordings"}
    (live,) = status["recordings"]
    assert set(live) >= RECORDING | {"processes", "in_flight", "stopping"}
    assert set(live["processes"][0]) >= ACTIVITY | {"pid", "app", "lost_events"}
    assert set(live["files"][0]) >= ACTIVITY | {"path"}

    connection.sendall(OLD_STOP)
    summary = json.loads(receive(connection)["summary"])
    assert set(summary) >= RECORDING | {"reason", "still_running"}
    assert (summary["id"], summary["bytes_written"]) == (recording, 200)
    assert writes(alice.trace()) == {"f": 2}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "not of this protocol"),
        (b"DFT", "cut short"),
        (frame("op=status")[:-3], "cut short"),
        (frame("op=status")[:-1] + b"x", "not of this protocol"),
        (frame("status"), "not of this protocol"),
        (frame("op=status", version=0), "not of this protocol"),
        (frame("op=status", version=2), "upgrade dftracerd"),
        (b"DFTC" + struct.pack("=II", 1, 2**32 - 1), "over 256 KiB"),
        (frame(), "takes no request"),
        (frame("op=%n%s"), 'takes no request "%n%s"'),
    ],
)
def test_a_bad_message_is_refused_and_the_connection_closed(alice, data, words):
    connection = alice.connection()
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    reply = receive(connection)
    assert reply["code"] == "protocol" and words in reply["error"]
    with contextlib.suppress(ConnectionResetError):
        assert connection.recv(1) == b""


def test_a_senseless_request_is_refused_and_the_connection_kept(alice):
    connection, own = alice.connection(), f"pid={alice.puppet().pid}"
    for code, *fields in [
        ("usage", "op=start"),
        ("usage", "op=start", own, "cgroup=/x"),
        *(("usage", "op=start", f"pid={p}") for p in ("", "0", "-1", "1e3", "4294967297", "self")),
        ("not-found", "op=start", "pid=2147483647"),
        ("not-found", "op=start", "cgroup=/etc"),
        ("usage", "op=start", own, "duration=never"),
        ("usage", "op=start", own, "output=/" + "x" * 200_000),
        ("usage", "op=start", own, "cwd=/", *["data_dir=/d"] * 257),
        ("usage", "op=start", own, "cwd=/", "compress=maybe"),
        ("usage", "op=stop"),
        ("usage", "op=stop", "id=1", "all=1"),
        ("usage", "op=stop", "all=1", "grace=1h"),
        ("not-found", "op=stop", "id=abc"),
    ]:
        assert ask(connection, *fields)["code"] == code, fields
    assert alice.recordings() == []


def test_clients_that_stall_or_never_read_are_dropped_and_delay_nobody(alice, bob):
    deaf, halting = alice.connections(2)
    halting.sendall(frame("op=status")[:-3])
    deaf.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            deaf.sendall(frame("op=status") * 100)
    assert bob.can_trace() and alice.can_trace()
    assert receive(halting)["code"] == "protocol"

    def is_dropped():
        with contextlib.suppress(BlockingIOError):
            try:
                deaf.send(b"x")
            except (BrokenPipeError, ConnectionResetError):
                return True
        return False

    wait_until(is_dropped)


@pytest.mark.parametrize("held", [0, 400])
def test_a_flood_of_connections_shuts_nobody_else_out(serve, user, held):
    service = serve("limits:\n  connections: 100")
    alice, bob = user(service), user(service, BOB)
    flooders = [alice.puppet() for _ in range(2)]
    for flooder in flooders:
        flooder.begin("flood", held, service.socket)
    assert all(bob.can_trace() for _ in range(3))
    assert all(bob.recordings() == [] for _ in range(20))
    assert all(flooder.process.poll() is None for flooder in flooders)


def test_a_few_users_cannot_take_every_connection(serve, user):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    service = serve()
    crowd = [user(service, 62000 + index).connections(1024) for index in range(3)]
    late = user(service, 62003).connections(9)
    assert "the daemon is at its limit" in receive(late[8])["error"]
    assert "status" in ask(late[7], "op=status") and "status" in ask(crowd[2][-1], "op=status")
    assert user(service, BOB).can_trace()


def test_a_flood_of_refusals_is_counted_in_the_log_and_hides_nobody_elses(serve, user):
    service = serve()
    connection = user(service).connection()
    for _ in range(3000):
        ask(connection, "op=stop", "id=1")
    user(service, BOB).refused("stop", 1)
    service.process.terminate()
    service.process.wait(30)
    log = service.log()
    listed = log.count(f"refused: uid {ALICE}, request stop, target recording 1")
    counted = sum(map(int, re.findall(rf"uid {ALICE}, (\d+) more", log)))
    assert 50 <= listed < 500 and listed + counted == 3000
    assert f"refused: uid {BOB}" in log
