"""Jobs that hang, and what `stacks` says of them."""

import contextlib
import json
import os
import signal
from pathlib import Path

from support.tracer import wait_until

SOURCE = Path(__file__).with_name("programs") / "hangs.py"
PYTHON = "/usr/bin/python3"  # a venv's may be closed to other users
PATIENT = ("--timeout", "20")


def kill_group(pid):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def hang(user, stack, *arguments, **options):
    """Starts programs/hangs.py. Returns it, with the numbers that it printed."""
    (user.folder / "hangs.py").write_text(SOURCE.read_text())
    job = user.spawn(
        *user.launcher, PYTHON, "-IS", "hangs.py", *arguments, start_new_session=True, **options
    )
    stack.callback(kill_group, job.pid)
    line = job.stdout.readline()
    assert line
    return job, [int(word) for word in line.split()]


def threads(user, pid, **options):
    return json.loads(user.ctl("stacks", "--json", "--pid", pid, *PATIENT, **options).stdout)[
        "threads"
    ]


def main_thread_in(user, pid, call, **options):
    def found():
        first = threads(user, pid, **options)[0]
        return first if first.get("call") == call and first["blocked_s"] > 0.02 else None

    return wait_until(found)
