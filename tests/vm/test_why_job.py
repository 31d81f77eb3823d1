"""`why --job` and `stacks --job` from a login shell, on real jobs of three ranks on two nodes."""

import base64
import contextlib
import json
import subprocess

import pytest
from cluster import Cluster
from guest import PAYLOAD, Guest
from support.tracer import ROOT

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]

INSPECT = ("cli/dftracer_inspect", "bpf/syscall_table.h", "bpf/layer_table.h", "lib/stdio")
LIBRARY = "/usr/lib/dftracer/inspect/dftracer_inspect/libinspect.so"
# Slurm puts ranks 0 and 1 on the first node.
HOSTS = ("guest", "guest", "second")
# True warnings, since an emulated CPU cannot keep up with PyTorch's libraries.
OF_EMULATION = ("libraries are slow to read", "events lack their stack")


@pytest.fixture(scope="module")
def guest():
    """With PyTorch, and with this tree's dftracer-inspect."""
    packing = ["tar", "-czC", ROOT, "--exclude=__pycache__", *INSPECT]
    source = base64.b64encode(subprocess.check_output(packing)).decode()
    with contextlib.closing(Guest(cpus=2, root="root-torch.img")) as booted:
        booted.install().call(f"""
            echo {source} | base64 -d | tar -xzC {PAYLOAD}
            echo '#!/bin/sh
            export DFTRACER_INSPECT_LIBRARY={LIBRARY}
            PYTHONPATH={PAYLOAD}/cli:/opt/wheels exec python3 -m dftracer_inspect "$@"' \\
                | install /dev/stdin /usr/local/bin/dftracer-inspect
        """)
        yield booted


@pytest.fixture(scope="module")
def cluster(guest):
    """It ends with its guest."""
    return Cluster(guest)


@pytest.mark.parametrize(
    ("command", "late", "collective"),
    [
        (f"--mpi pmi2 {PAYLOAD}/straggler", 2, "MPI_Allreduce"),
        (f"python3 {PAYLOAD}/tests/vm/straggler.py", 1, "all_reduce"),
    ],
    ids=["mpi", "gloo"],
)
def test_the_rank_that_the_others_wait_for_is_named(
    request, cluster, user, other, command, late, collective
):
    def ask(*words):
        result = user.call(f"dftracer-ctl {' '.join(words)} --job {job.id}")
        print(result.stderr, result.stdout, sep="\n")
        warnings = [line for line in result.stderr.splitlines() if "warning" in line]
        assert all(any(words in line for words in OF_EMULATION) for line in warnings)
        return result.stdout

    def assert_blames_the_late_rank(answer, verdict, function):
        cause = answer["causes"][0]
        assert (answer["verdict"], cause["kind"], cause["rank"]) == (verdict, "peer", late)
        assert cause["host"] == HOSTS[late] and cause["code"].startswith(f"{function} (")
        assert f"waiting for rank {late}" in answer["headline"]
        assert f"the other ranks wait in {collective}" in cause["evidence"].replace("PMPI", "MPI")

    job = cluster.submit(user, "--nodes 2 --ntasks 3", f"srun {command} {late}")
    request.addfinalizer(lambda: cluster.guest.call(f"scancel {job.id}"))
    job.wait_for("ready")
    assert_blames_the_late_rank(json.loads(ask("why --json")), "slow", "solve")

    job.release("stop")
    job.wait_for("stopped")
    assert_blames_the_late_rank(json.loads(ask("why --json --duration 5")), "hung", "await_input")
    threads = json.loads(ask("stacks --json --timeout 30"))["threads"]
    for function, hosts in (
        ("await_input", [HOSTS[late]]),
        (collective, [host for rank, host in enumerate(HOSTS) if rank != late]),
    ):
        assert sorted(t["host"] for t in threads if f"{function} (" in t["stack"]) == hosts
    assert "await_input" in ask("stacks --timeout 30")

    refusal = other.call(f"dftracer-ctl why --job {job.id}", status=1)
    assert refusal.stdout == "" and other.shell("ls").stdout == "data"
    # Asking has left the job running, and no step or recording behind.
    assert user.call(f"squeue --noheader --jobs {job.id} --format %T").stdout == "RUNNING"
    assert "dftracer" not in user.call("squeue --steps --format %j").stdout
    assert user.recordings() == []
