"""What /proc says of a process."""

import contextlib
import os
from pathlib import Path


def read_or_empty(path):
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def children_of(pid):
    return [
        int(child)
        for child in os.listdir("/proc")
        if child.isdigit() and f"\nPPid:\t{pid}\n" in read_or_empty(f"/proc/{child}/status")
    ]


def is_stopped(pid):
    """A stop signal reaches a process's threads one by one."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return all("\nState:\tT" in read_or_empty(task / "status") for task in tasks)


def cpu_seconds(pid):
    """With that of the children which it has waited for."""
    fields = read_or_empty(f"/proc/{pid}/stat").rsplit(")", 1)[1].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def private_daemons(socket):
    """The pids of the private daemons that were started for this socket name."""
    network = os.readlink("/proc/self/ns/net")
    pids = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (
                os.readlink(folder / "ns/net") == network
                and (folder / "cmdline").read_bytes().endswith(b"dftracerd\0private\0")
                and f"DFTRACER_SOCKET={socket}\0".encode() in (folder / "environ").read_bytes()
                and os.getsid(int(folder.name)) == int(folder.name)
            ):
                pids.append(int(folder.name))
    return pids
