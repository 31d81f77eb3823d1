"""The flight recorder under the OOM killer and under Slurm."""

import pytest
from cluster import NODES, Cluster

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]

KEEPING = "-o out/t -d data --keep-last 10m"
HANGS = """
    srun bash -c 'printf abc >data/task-$SLURM_PROCID; mkfifo never-$$; : >ready-$SLURM_PROCID
        read <>never-$$'
"""


@pytest.fixture(scope="module")
def cluster(guest):
    made = Cluster(guest)
    yield made
    made.close()


def of_tasks(user, reason):
    return [
        trace
        for trace in user.traces()
        if trace.start["args"]["dump_reason"] == reason and trace.named("write")
    ]


def test_the_oom_killer_causes_a_dump(guest, user):
    job = "for i in {1..300}; do echo >>data/f; done; exec dd if=/dev/zero of=data/g bs=200M"
    cgroup = "/sys/fs/cgroup/small"
    confine = f"mkdir {cgroup}; echo 32M >{cgroup}/memory.max; echo 0 >{cgroup}/cgroup.procs"
    command = f"dftracer-ctl run {KEEPING} --dump-on signal bash -c '{job}'"
    assert "killed for lack of memory" in user.call(command, before=confine, status=137).stderr
    assert "oom_kill 1" in guest.output(f"cat {cgroup}/memory.events; rmdir {cgroup}")
    (trace,) = of_tasks(user, "oom")
    assert len(trace.named("write")) == 300 and trace.named("exit")[0]["args"]["oom_killed"]


def test_a_job_is_dumped_on_all_its_nodes_on_request_and_at_its_time_limit(cluster, user, other):
    options = f"--dftracer='{KEEPING} --layers waits --dump-on time-limit'"
    job = cluster.submit(user, f"--nodes 2 --ntasks 2 --time 2 {options}", HANGS)
    job.wait_for("ready-0", "ready-1")
    assert user.traces() == []
    other.call(f"dftracer-ctl dump --job {job.id} --here", status=1)
    limits = {recording["flight_recorder"]["time_limit"] for recording in user.recordings()}
    asked = user.call(f"dftracer-ctl dump --job {job.id}")
    assert all(f" on {node} has " in asked.stderr for node in NODES)
    assert len(asked.stdout.splitlines()) == len(user.traces())
    assert len(of_tasks(user, "request")) == 2

    cluster.wait_for(f"(($(squeue -h -j {job.id} -o %M | cut -d: -f1) >= 1))")
    job.wait("TIMEOUT")
    print(f"limits {limits}\n{job.log()}")
    # Slurm before 23.02 tells a job nothing of its limit.
    last = of_tasks(user, "time-limit" if any(limits) else "signal")
    assert {trace.notes("HH")[0]["name"] for trace in last} == set(NODES)
    for trace in last:
        assert ("unfinished" in trace.named("sleep")[-1]["args"]) == any(limits)
