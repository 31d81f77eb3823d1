"""Records the jobs that need a cgroup, in the QEMU guest."""

from __future__ import annotations

import base64
import contextlib
import shutil
import subprocess
from pathlib import Path

from cases import Case
from guest import PAYLOAD, Guest

TESTS = Path(__file__).resolve().parents[1]


def record_in_guest(wanted: list[tuple[Case, str, Path]]) -> None:
    suite = subprocess.run(["tar", "-czC", TESTS, "planted"], check=True, capture_output=True)
    with contextlib.closing(Guest(cpus=2)) as guest:
        guest.install()
        guest.call(f"""
            echo {base64.b64encode(suite.stdout).decode()} | base64 -d | tar -xzC {PAYLOAD}/tests
            echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
        """)
        for case, mode, kept in wanted:
            cgroup, (file, value) = f"/sys/fs/cgroup/{case.name}-{mode}", case.cgroup.split("=")
            packed = guest.output(f"""
                mkdir {cgroup}
                echo {value} >{cgroup}/{file}
                cd {PAYLOAD}/tests
                export DFTRACER_TEST_BIN=/usr/bin PYTHONPATH=$PWD
                python3 planted/recording.py {case.name} {mode} /root/kept {cgroup}
                tar -czC /root/kept . | base64
            """)
            shutil.rmtree(kept, ignore_errors=True)
            kept.mkdir(parents=True)
            subprocess.run(["tar", "-xzC", kept], input=base64.b64decode(packed), check=True)
