"""The flight recorder under the OOM killer and under Slurm."""

from itertools import product

import pytest
from cluster import NODES, Cluster

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]

KEEPING = "-o out/t -d data --keep-last 10m"
# One step is told its limit, by the manual's recipe, and the other is not.
HANGS = """
    hang='printf abc >data/$0; mkfifo never-$$; : >$0-$SLURM_PROCID; read <>never-$$'
    unset SLURM_JOB_END_TIME
    srun --overlap bash -c "$hang" untold &
    export SLURM_JOB_END_TIME=$(SLURM_TIME_FORMAT=%s squeue -h -j $SLURM_JOB_ID -o %e)
    srun --overlap bash -c "$hang" told
"""


@pytest.fixture(scope="module")
def cluster(guest):
    made = Cluster(guest)
    yield made
    made.close()


def dumped(traces, name):
    """(reason, host, trace) of those that wrote to that file."""
    return [
        (trace.start["args"]["dump_reason"], trace.notes("HH")[0]["name"], trace)
        for trace in traces
        if any(event["path"].endswith(f"/{name}") for event in trace.named("write"))
    ]


def test_the_oom_killer_causes_a_dump(guest, user):
    job = "for i in {1..300}; do echo >>data/f; done; exec dd if=/dev/zero of=data/g bs=200M"
    cgroup = "/sys/fs/cgroup/small"
    confine = f"mkdir {cgroup}; echo 32M >{cgroup}/memory.max; echo 0 >{cgroup}/cgroup.procs"
    command = f"dftracer-ctl run {KEEPING} --dump-on signal bash -c '{job}'"
    assert "killed for lack of memory" in user.call(command, before=confine, status=137).stderr
    assert "oom_kill 1" in guest.output(f"cat {cgroup}/memory.events; rmdir {cgroup}")
    ((reason, _, trace),) = dumped(user.traces(), "f")
    assert reason == "oom"
    assert len(trace.named("write")) == 300 and trace.named("exit")[0]["args"]["oom_killed"]


def test_a_job_is_dumped_on_all_its_nodes_on_request_and_at_its_time_limit(cluster, user, other):
    options = f"--dftracer='{KEEPING} --layers waits --dump-on time-limit'"
    job = cluster.submit(user, f"--nodes 2 --ntasks 2 --time 3 {options}", HANGS)
    job.wait_for("told-0", "told-1", "untold-0", "untold-1")
    assert user.traces() == []
    other.call(f"dftracer-ctl dump --job {job.id} --here", status=1)
    asked = user.call(f"dftracer-ctl dump --job {job.id}")
    assert all(f" on {node} has " in asked.stderr for node in NODES)
    assert len(asked.stdout.splitlines()) == len(user.traces())

    cluster.wait_for(f"(($(squeue -h -j {job.id} -o %M | cut -d: -f1) >= 2))")
    job.wait("TIMEOUT")
    traces = user.traces()
    for name, last in (("told", "time-limit"), ("untold", "signal")):
        found = dumped(traces, name)
        assert sorted(each[:2] for each in found) == sorted(product(("request", last), NODES))
        for reason, _, trace in found:
            assert ("unfinished" in trace.named("sleep")[-1]["args"]) == (reason != "signal")
