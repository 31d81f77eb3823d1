"""Seeded checks of the protocol's encoder and parser, built with sanitizers."""

import errno
import random
import socket
import subprocess

import pytest
from mock_daemon import HEADER, frame, receive
from support.c_jobs import PROGRAMS

KEYS = [b"a", b"ab", b"env"]


def start(timeout_ms=-1):
    ours, theirs = socket.socketpair()
    with theirs:
        return ours, subprocess.Popen(
            [PROGRAMS / "echo_message", str(timeout_ms), *KEYS], stdin=theirs
        )


def test_fields_survive_any_content_and_any_splitting():
    rng = random.Random(4)
    connection, echo = start()
    with echo, connection:
        for _ in range(300):
            sizes = rng.choices([0, 1, 7, 300, 30000], k=rng.randrange(8))
            pairs = [
                (rng.choice([*KEYS, b"", b"abc"]), rng.randbytes(size).replace(b"\0", b"="))
                for size in sizes
            ]
            data = frame(b"".join(key + b"=" + value + b"\0" for key, value in pairs))
            cut = rng.randrange(min(len(data), 30))
            connection.sendall(data[:cut])
            connection.sendall(data[cut:])
            assert receive(connection) == [pair for key in KEYS for pair in pairs if pair[0] == key]
    assert echo.returncode == errno.ECONNRESET


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (b"GET / HTTP/1.0\r\n", errno.EBADMSG),
        (b"DFTC", errno.EBADMSG),
        (frame(b"a=1\0")[:-1], errno.EBADMSG),
        (frame(b"a=1\0")[: HEADER.size], errno.EBADMSG),
        (frame(b"a=1"), errno.EBADMSG),
        (frame(b"a\0b=1\0"), errno.EBADMSG),
        (frame(b"", version=0), errno.EBADMSG),
        (frame(b"", version=2), errno.EPROTONOSUPPORT),
        (HEADER.pack(b"DFTC", 1, (256 << 10) + 1), errno.EMSGSIZE),
        (HEADER.pack(b"DFTC", 1, 2**32 - 1), errno.EMSGSIZE),
    ],
)
def test_bad_frames_are_refused_by_cause(data, error):
    connection, echo = start()
    with echo, connection:
        connection.sendall(data)
    assert echo.returncode == error


def test_a_stalled_sender_runs_into_the_deadline():
    connection, echo = start(timeout_ms=50)
    with connection:
        connection.sendall(frame(b"a=1\0")[:-1])
        assert echo.wait() == errno.ETIMEDOUT
