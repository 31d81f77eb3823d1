"""The daemon's protocol, by hand."""

import os
import struct


def frame(*fields, version=1):
    body = b"".join(os.fsencode(field) + b"\0" for field in fields)
    return b"DFTC" + struct.pack("=II", version, len(body)) + body


def receive(connection):
    with connection.makefile("rb") as stream:
        magic, version, length = struct.unpack("=4sII", stream.read(12))
        assert (magic, version) == (b"DFTC", 1)
        fields = stream.read(length).split(b"\0")[:-1]
    return dict(os.fsdecode(field).split("=", 1) for field in fields)


def ask(connection, *fields):
    connection.sendall(frame(*fields))
    return receive(connection)
