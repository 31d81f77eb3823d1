"""The unit's capabilities suffice on this kernel too, and none is spare."""

import json
import os
import re
import shutil
import subprocess
import tempfile

import pytest
from support.tracer import BUILD, CTL, ROOT, Service, Tracer, wait_until

UNIT = (ROOT / "packaging/systemd/dftracerd.service.in").read_text()
CAPABILITIES = re.findall(r"CAP_(\w+)", re.search(r"^CapabilityBoundingSet=.*", UNIT, re.M)[0])
NOBODY = 65534
# In a mount namespace of its own, as every caller is to a daemon under systemd.
AS_A_USER = f"unshare --mount setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups".split()
# It is joined while it runs, which takes a uprobe: under `run` the library can do without one.
PROGRAM = """
#include <dftracer/dftracer.h>
#include <stdio.h>
int main(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
    for (int i = 0; i < 4; i++) {
        DFTRACER_C_REGION_START(step);
        DFTRACER_C_REGION_END(step);
    }
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("program") / "regions"
    path.with_suffix(".c").write_text(PROGRAM)
    sources = (path.with_suffix(".c"), BUILD / "lib/libdftracer.a")
    subprocess.check_call(["cc", "-pthread", "-I", ROOT / "lib/include", *sources, "-o", path])
    return path


def regions_recorded(program, capabilities):
    bounds = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(launcher=("setpriv", "--inh-caps=-all", f"--bounding-set={bounds}")) as service,
        Tracer(folder, service.socket) as tracer,
    ):
        ctl, copy = shutil.copy(CTL, folder), shutil.copy(program, folder)
        os.chmod(folder, 0o777)
        job = tracer.spawn(*AS_A_USER, copy)
        assert job.stdout.readline() == "ready\n"
        tracer.call(*AS_A_USER, ctl, "start", "--pid", job.pid, "-o", "out/t", status=None)
        job.communicate("\n")
        tracer.call(*AS_A_USER, ctl, "stop", "--all", status=None)
        wait_until(lambda: not json.loads(tracer.ctl("status", "--json").stdout)["recordings"])
        return sum(len(trace.regions) for trace in tracer.traces())


def test_they_suffice(program):
    assert regions_recorded(program, CAPABILITIES) == 4


# KILL shows only when a user has stopped their agent.
@pytest.mark.parametrize("missing", sorted({*CAPABILITIES} - {"KILL"}))
def test_none_is_spare(program, missing):
    narrower = {"BPF", "PERFMON", "CHECKPOINT_RESTORE"} if missing == "SYS_ADMIN" else set()
    assert regions_recorded(program, {*CAPABILITIES, *narrower} - {missing}) == 0
