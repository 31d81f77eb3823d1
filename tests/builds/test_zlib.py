"""A daemon that is built with zlib, as on a system without ISA-L."""

import os
from pathlib import Path

from support.tracer import BUILD, Service, Tracer
from support.traces import byte_totals

DAEMON = BUILD / "zlib/bin/dftracerd"


def test_it_writes_whole_gzip_traces(tmp_path: Path) -> None:
    writes = 30_000  # several gzip members
    with Service(daemon=DAEMON) as service, Tracer(tmp_path, service.socket) as tracer:
        libraries = Path(f"/proc/{service.process.pid}/maps").read_text()
        assert "libz.so" in libraries and "libisal" not in libraries
        tracer.run("dd", "if=/dev/zero", "of=data/zeros", "bs=7", f"count={writes}")
        trace = tracer.trace()
        tracer.call("gzip", "--test", trace.path)
    assert (len(trace.named("write")), trace.lost) == (writes, 0)
    assert byte_totals([trace]) == {(trace.pid, str(tracer.data / "zeros"), "write"): 7 * writes}
    assert trace.path.read_bytes().count(b"\x1f\x8b\x08") > 1
    assert os.path.getsize(trace.path) < 30 * writes
