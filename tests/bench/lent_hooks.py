"""Attaching the kernel programs of another process for a moment, and counting their time."""

import ctypes
import fcntl
import functools
import os
import platform
import re
import struct
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

LIBBPF = ctypes.CDLL("libbpf.so.1", use_errno=True)
LIBC = ctypes.CDLL(None, use_errno=True)
PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}[platform.machine()]
PERF_TYPE_TRACEPOINT, PERF_EVENT_IOC_SET_BPF = 2, 0x40042408
PROGRAM_TYPE_TRACEPOINT = 5
# Of struct bpf_prog_info: type, name, run_time_ns and run_cnt.
INFO = struct.Struct("I60x16s112xQQ")
# The kernel keeps 15 letters of a program's name.
TRACEPOINTS = {
    "on_sys_enter": "raw_syscalls/sys_enter",
    "on_sys_exit": "raw_syscalls/sys_exit",
    "on_uring_submit": "io_uring/io_uring_submit_req",
    "on_uring_comple": "io_uring/io_uring_complete",
}


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@functools.cache
def tracepoint_id(name):
    """tracefs is mounted for this one look."""
    script = 'mount -t tracefs none "$0" 2>/dev/null; cat "$0/events/$1/id"'
    look = ["unshare", "-m", "sh", "-c", script, "/sys/kernel/tracing", name]
    return int(subprocess.check_output(look))


class Program:
    def __init__(self, program_id):
        self.fd = checked(LIBBPF.bpf_prog_get_fd_by_id(program_id))
        self.type, name, _, _ = self._info()
        self.name = name.rstrip(b"\0").decode()

    def _info(self):
        info, size = ctypes.create_string_buffer(INFO.size), ctypes.c_uint(INFO.size)
        checked(LIBBPF.bpf_obj_get_info_by_fd(self.fd, info, ctypes.byref(size)))
        return INFO.unpack(info.raw)

    def counts(self):
        """Nanoseconds and runs so far, of those under `counting`."""
        return self._info()[2:]

    def attach(self):
        """It stays attached until the descriptor that is returned is closed."""
        if self.type != PROGRAM_TYPE_TRACEPOINT:
            return checked(LIBBPF.bpf_raw_tracepoint_open(None, self.fd))
        point = tracepoint_id(TRACEPOINTS[self.name])
        event = struct.pack("IIQ48x", PERF_TYPE_TRACEPOINT, 64, point)
        fd = checked(LIBC.syscall(PERF_EVENT_OPEN, event, 0, -1, -1, ctypes.c_long(0)))
        fcntl.ioctl(fd, PERF_EVENT_IOC_SET_BPF, self.fd)
        return fd


def programs_of(pid, prefixes):
    """Those that the process has loaded, and whose names begin so."""
    ids = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            ids.update(re.findall(r"^prog_id:\s+(\d+)", path.read_text(), re.MULTILINE))
        except FileNotFoundError:
            continue
    programs = [Program(int(found)) for found in sorted(ids)]
    for program in programs:
        if not program.name.startswith(prefixes):
            os.close(program.fd)
    return [program for program in programs if program.name.startswith(prefixes)]


@contextmanager
def attached(programs):
    with ExitStack() as stack:
        for program in programs:
            stack.callback(os.close, program.attach())
        yield


@contextmanager
def counting():
    """The kernel times every run of every program while this descriptor is open."""
    fd = checked(LIBBPF.bpf_enable_stats(0))
    try:
        yield
    finally:
        os.close(fd)
