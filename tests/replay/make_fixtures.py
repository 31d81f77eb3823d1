"""`make replay-fixtures` runs this in new namespaces, so that no name is the machine's own."""

import gzip
import json
import os
import platform
import shutil
import socket
import subprocess

from support.tracer import BUILD, CTL, ROOT, WORKLOADS, Service, Tracer

from .layout import layout
from .tapes import FIXTURES, FOLDER, ORIGIN, TAPES

SCRATCH = FOLDER.parent
PROGRAMS = BUILD / "tests" / "replay"
SUMS = ("--aggregate", "1s")
# The program, its arguments, flags for the recording, and its exit status.
RUNS = {
    "syscalls": (WORKLOADS / "syscalls", (), (), 7),
    "uring": (WORKLOADS / "uring", (0,), (), 0),
    "aio": (WORKLOADS / "aio", (), (), 0),
    "job": (PROGRAMS / "job", (), ("--layers", "stdio,faults"), 0),
    "sums": (WORKLOADS / "many_calls", (2, 3, 700), ("--aggregate", "1ms"), 0),
    "family": (PROGRAMS / "family", (), (), 0),
    "family-sums": (PROGRAMS / "family", (), SUMS, 0),
}


def record(name: str) -> tuple[bytes, str]:
    """The tape, and what the program says that its trace must hold."""
    program, arguments, flags, status = RUNS[name]
    tape = SCRATCH / f"{name}.tape"
    FOLDER.mkdir()
    launcher = ("env", f"TAPE={tape}")
    with (
        Service(config="shards: 1", launcher=launcher, daemon=PROGRAMS / "recorder") as service,
        Tracer(FOLDER, service.socket) as tracer,
    ):
        tracer.env = {"DFTRACER_SOCKET": str(service.socket), "DFTRACER_ENABLE": "1"}
        command = (shutil.copy(program, SCRATCH / "bin"), *arguments)
        run = (SCRATCH / "bin" / CTL.name, "run", "-o", "out/t", "-d", "all", *flags, "--")
        printed = tracer.call(*run, *command, status=status).stdout
        assert not any(trace.lost for trace in tracer.traces())
    shutil.rmtree(FOLDER)
    return tape.read_bytes(), printed


def main() -> None:
    private = {socket.gethostname(), str(ROOT), str(BUILD), f"\0{ROOT.name}\0"}
    socket.sethostname("node1")
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", SCRATCH], check=True)
    (SCRATCH / "bin").mkdir()
    shutil.copy(CTL, SCRATCH / "bin")
    shutil.copytree(BUILD / "lib", SCRATCH / "lib", symlinks=True)
    recorded = {name: record(name) for name in TAPES}
    for name, (tape, _) in recorded.items():
        found = [word for word in private if os.fsencode(word) in tape]
        assert not found, f"the tape of {name} names {found}"
    for name, (tape, printed) in recorded.items():
        (FIXTURES / f"{name}.tape.gz").write_bytes(gzip.compress(tape, mtime=0))
        if printed:
            (FIXTURES / f"{name}.expected").write_text(printed)
    origin = {"machine": platform.machine(), "layout": layout()}
    ORIGIN.write_text(json.dumps(origin, indent=1) + "\n")


if __name__ == "__main__":
    main()
