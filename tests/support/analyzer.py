"""DFTracer's own dftracer-analyzer, from PyPI."""

import contextlib
import json
import os
import signal
import subprocess
import warnings

from support.tracer import VENVS

PATIENCE_S = 80


def analyze(tracer, traces, view="proc_name", preset="posix"):
    """Its summary of a folder of traces. It can hang, rarely, and then gets a second try."""
    command = [
        VENVS / "core/bin/dfanalyzer",
        *(f"trace_path={traces}", f"analyzer/preset={preset}", f"view_types=[{view}]"),
        "cluster.host=127.0.0.1",
        "cluster.n_workers=1",  # several need docs/examples/analyzer_worker.py
        f"cluster.local_directory={tracer.folder / 'dask'}",
        *("output=json", "output.file_path=analyzed.json"),
    ]
    env = {"USER": "test", "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    log = tracer.folder / "analyzer.log"
    for _ in range(2):
        with log.open("w") as file:
            run = tracer.spawn(*command, env=env, stdout=file, stderr=file, start_new_session=True)
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(PATIENCE_S)
            break
        os.killpg(run.pid, signal.SIGKILL)
        warnings.warn(f"dfanalyzer hung after:\n{log.read_text()}", stacklevel=2)
    assert run.returncode == 0, log.read_text()
    return json.loads((tracer.folder / "analyzed.json").read_text())["views"][view]["summary"]
