"""`make released-fixtures` runs this in new namespaces, so that no name is the machine's own."""

import shutil
import socket
import subprocess
from pathlib import Path

from support.tracer import Service, Tracer

from .recordings import (
    FIXTURES,
    FLAGS,
    LOST,
    RELEASED,
    RELEASED_CTL,
    RELEASED_DAEMON,
    record,
    record_with_loss,
)

SCRATCH = Path("/mnt")


def main() -> None:
    socket.sethostname("node1")
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", SCRATCH], check=True)
    job = Path(shutil.copy(RELEASED / "job", SCRATCH))
    with Service(config="ring_size: 64K", daemon=RELEASED_DAEMON) as service:
        for name in (*FLAGS, LOST):
            folder = SCRATCH / name.partition(".")[0]
            folder.mkdir()
            with Tracer(folder, service.socket) as tracer:
                if name == LOST:
                    trace = record_with_loss(tracer, service, RELEASED_CTL, job)
                else:
                    trace = record(tracer, RELEASED_CTL, job, name)
            shutil.copy(trace.path, FIXTURES / name)
    shutil.copy(RELEASED / "packaging/dftracerd.yaml", FIXTURES)


if __name__ == "__main__":
    main()
