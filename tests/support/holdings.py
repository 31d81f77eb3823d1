"""What a daemon holds, in the kernel and in memory."""

import ctypes
import os
import platform
import re
import struct
from pathlib import Path

from support.processes import children_of, read_or_empty
from support.tracer import wait_until

SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
MAP_GET_NEXT_KEY, PROG_GET_FD_BY_ID, MAP_GET_FD_BY_ID, LINK_GET_FD_BY_ID = 4, 13, 14, 30
HASH_MAP_TYPES = {1, 9}
LIBC = ctypes.CDLL(None)


def bpf(command, attributes):
    return LIBC.syscall(SYS_BPF, command, attributes, len(attributes))


def kernel_objects(pid, kind):
    """{id: fdinfo} of the process's own eBPF objects. `kind` is map, prog or link."""
    texts = (read_or_empty(path) for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    infos = (dict(re.findall(r"^(\w+):\s+(\S+)", text, re.MULTILINE)) for text in texts)
    return {int(info[f"{kind}_id"]): info for info in infos if f"{kind}_type" in info}


def open_kernel_object(kind, number):
    """A descriptor, or -1 if it is gone."""
    command = {"map": MAP_GET_FD_BY_ID, "prog": PROG_GET_FD_BY_ID, "link": LINK_GET_FD_BY_ID}[kind]
    return bpf(command, struct.pack("=III", number, 0, 0))


def map_entries(pid):
    """Over all of the daemon's hash maps."""
    count, key = 0, ctypes.create_string_buffer(256)
    for number, info in kernel_objects(pid, "map").items():
        if int(info["map_type"]) in HASH_MAP_TYPES:
            fd, previous = open_kernel_object("map", number), 0
            assert fd >= 0
            while not bpf(
                MAP_GET_NEXT_KEY, struct.pack("=IIQQ", fd, 0, previous, ctypes.addressof(key))
            ):
                count, previous = count + 1, ctypes.addressof(key)
            os.close(fd)
    return count


def holdings(service):
    pid = service.process.pid
    return {
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "threads": len(os.listdir(f"/proc/{pid}/task")),
        "children": len(children_of(pid)),
        "map entries": map_entries(pid),
    }


def wait_for_holdings(service, expected):
    try:
        wait_until(lambda: holdings(service) == expected)
    except AssertionError:
        assert holdings(service) == expected


def memory(service, field="RssAnon"):
    status = read_or_empty(f"/proc/{service.process.pid}/status")
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) << 10
