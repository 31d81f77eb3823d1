"""Listing a cgroup, here a folder laid out like one, among mounts that its user controls."""

import errno
import os
import subprocess

import pytest
from support.tracer import BUILD


def members(cgroup):
    output = subprocess.check_output([BUILD / "tests/service/cgroup_walk", cgroup], timeout=30)
    *pids, outcome = map(int, output.split())
    return pids, outcome


@pytest.mark.parametrize("name", ["cgroup.procs", "cgroup.type", "step", "step/cgroup.procs"])
def test_what_is_mounted_inside_a_cgroup_is_refused(folder, name):
    for top in ("real", "other"):
        for level, pid in ((folder / top, os.getpid()), (folder / top / "step", os.getppid())):
            level.mkdir()
            (level / "cgroup.type").write_text("domain\n")
            (level / "cgroup.procs").write_text(f"{pid}\n")
    assert members(folder / "real") == ([os.getpid(), os.getppid()], 0)
    subprocess.run(["mount", "--bind", folder / "other" / name, folder / "real" / name], check=True)
    seen_first = [os.getpid()] if name.startswith("step") else []
    assert members(folder / "real") == (seen_first, -errno.EXDEV)
