"""Real Slurm and MPI on two nodes: the plugin, `--job`, and `run` under a launcher."""

import subprocess
from pathlib import Path

import pytest
from cluster import NODES, Cluster, Job
from guest import CGROUPS, PAYLOAD
from support.traces import WRITES

TRACED = "--dftracer='-o out/t -d data'"
RUN = "dftracer-ctl run -q -o out/t -d data --"
TWO_TASKS = "--nodes 2 --ntasks 2"
FOUR_TASKS = "--nodes 2 --ntasks-per-node 2"
MPI_WRITES = {f"rank-{rank}": 1000 * (rank + 1) for rank in range(4)}

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def booted_cluster(guest):
    cluster = Cluster(guest)
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(booted_cluster, user):
    yield booted_cluster
    booted_cluster.guest.call("scancel --partition all")
    booted_cluster.wait_until_idle()


def mark(name):
    """A command with which each task writes 3 bytes to data/NAME-RANK."""
    return f"sh -c 'printf abc >data/{name}-$SLURM_PROCID'"


def marks(name, tasks=2):
    return {f"{name}-{rank}": 3 for rank in range(tasks)}


def written(traces):
    """{file name: bytes}, of traces that lost nothing."""
    totals = {}
    for trace in traces:
        assert trace.lost == 0
        for event in trace.named(*WRITES):
            name = Path(event["path"]).name
            totals[name] = totals.get(name, 0) + event["args"]["ret"]
    return totals


def identities(traces, app):
    """(job, rank, node) of each process of that program."""
    return sorted(
        (trace.metadata()["job_id"], int(trace.metadata("PR")["rank"]), *trace.metadata("HH"))
        for trace in traces
        if trace.app == app
    )


def test_the_guest_has_the_cgroups_that_were_asked_for(guest):
    kind = guest.output("stat --file-system --format %T /sys/fs/cgroup")
    assert kind == {"v1": "tmpfs", "v2": "cgroup2fs"}[CGROUPS]


def test_sbatch_records_the_script_and_every_rank_from_its_first_syscall(cluster, user):
    script = f"""
        printf abcd >data/script
        mkdir elsewhere; ln -s ../data elsewhere/data; cd elsewhere
        srun {PAYLOAD}/first-call
        srun --mpi pmi2 --ntasks 2 --ntasks-per-node 1 {PAYLOAD}/ranks
    """
    options = '--dftracer="-o out/$SLURM_JOB_ID/t -d data"'
    job = cluster.submit(user, f"{FOUR_TASKS} {options}", script)
    job.wait()

    traces = user.traces(f"out/{job.id}")
    assert written(traces) == {"script": 4, "rank-0": 1000, "rank-1": 2000}
    assert identities(traces, "first-call") == [(job.id, n, NODES[n // 2]) for n in range(4)]
    assert identities(traces, "ranks") == [(job.id, n, NODES[n]) for n in range(2)]
    for trace in traces:
        clock = trace.start["args"]
        assert clock["clock_synced"] == ("clock_error_us" in clock)
        if trace.app == "first-call":
            assert [event["name"] for event in trace.events] == ["open", "exit"]
    log = job.log()
    assert "3000" in log.splitlines() and "warning" not in log
    for node in NODES:
        assert f"step {job.id}.0 on {node}: 4 events, 0 lost, in {user.folder}/out/" in log


# One task answers SIGTERM with a last write, and the other has to be killed.
DOOMED = """
    srun --ntasks 2 bash -c '
        exec 3>data/task-$SLURM_PROCID; mkfifo never-$$
        if ((SLURM_PROCID)); then trap "" TERM; else trap "printf last >&3; exit" TERM; fi
        printf abc >&3; : >ready-$SLURM_PROCID
        while :; do read -t 1 <>never-$$ || :; done'
"""


def assert_all_that_the_doomed_wrote_is_traced(user):
    """On a slow machine, SIGKILL may come before the last write."""
    first, second = map(int, user.shell("stat -c %s data/task-[01]").stdout.split())
    assert first in (3, 7) and second == 3
    assert written(user.traces()) == {"task-0": first, "task-1": second}


def test_scancel_leaves_complete_files_and_no_one_else_reaches_the_job(cluster, user, other):
    job = cluster.submit(user, f"--nodes 1 --ntasks 2 {TRACED}", DOOMED)
    job.wait_for("ready-0", "ready-1")
    assert {recording["target"] for recording in user.recordings()} == {
        f"job {job.id} step batch",
        f"job {job.id} step 0",
    }
    assert other.recordings() == []
    assert "permission denied" in other.start(f"--job {job.id}", status=1).stderr
    refusal = other.call(f"dftracer-ctl stop --job {job.id}", status=1).stderr
    assert f"you have no recording of job {job.id}" in refusal

    user.call(f"scancel {job.id}")
    job.wait("CANCELLED")
    assert_all_that_the_doomed_wrote_is_traced(user)


@pytest.mark.soak
def test_the_time_limit_leaves_complete_files_in_their_place(cluster, user):
    options = "--dftracer='-o out/t -d data --spool spool'"
    job = cluster.submit(user, f"{TWO_TASKS} --time 1 {options}", DOOMED)
    job.wait("TIMEOUT")
    assert_all_that_the_doomed_wrote_is_traced(user)
    assert user.traces("spool") == []


def test_start_joins_a_running_job_on_every_node_and_its_later_steps(cluster, user):
    script = f"""
        srun --overlap bash -c 'printf abc >data/before-$SLURM_PROCID; : >ready-$SLURM_PROCID
            until [[ -e started ]]; do sleep 0.3; done; printf abc >data/running-$SLURM_PROCID'
        srun --overlap dftracer-ctl run -o elsewhere/t -d data -- {mark("later")}
        printf abcd >data/script; : >halfway; await stopped
        printf abc >data/after
    """
    job = cluster.submit(user, TWO_TASKS, script)
    job.wait_for("ready-0", "ready-1")
    started = job.on_every_node(f"dftracer-ctl start --job {job.id} -o out/t -d data")
    assert len(started.stdout.split()) == 2 and "dftracer" not in started.stderr
    job.release("started")
    job.wait_for("halfway")
    stopped = job.on_every_node(f"dftracer-ctl stop --job {job.id}")
    traces = user.traces()
    job.release("stopped")
    job.wait()

    assert stopped.stderr.count("ended after") == 2
    assert written(traces) == {**marks("running"), **marks("later"), "script": 4}
    assert identities(traces, "sh") == [(job.id, n, NODES[n]) for n in range(2)]
    assert written(user.traces("elsewhere")) == marks("later")


def test_a_missing_or_hung_daemon_fails_no_job(cluster, user):
    with (
        cluster.with_plugin_setting("timeout=5"),
        cluster.changed(
            "systemctl stop dftracerd.socket dftracerd; systemctl kill -s STOP second-dftracerd",
            "systemctl kill -s CONT second-dftracerd; systemctl start dftracerd.socket",
        ),
    ):
        result = user.call(f"srun {FOUR_TASKS} {TRACED} {mark('task')}")
    assert user.shell("cat data/*").stdout == "abc" * 4
    assert result.stderr.count("this step is not traced on guest") == 1
    assert "not traced on second: no answer from dftracerd in 5 s" in result.stderr


def test_run_under_srun(cluster, user):
    result = user.call(f"srun {FOUR_TASKS} {RUN} {mark('task')}")
    traces = user.traces()
    assert written(traces) == marks("task", 4) and "dftracer" not in result.stderr
    assert [identity[1:] for identity in identities(traces, "sh")] == [
        (n, NODES[n // 2]) for n in range(4)
    ]


@pytest.mark.soak
def test_every_part_of_a_heterogeneous_step_is_recorded(cluster, user):
    step = f"srun --nodes 1 --ntasks 1 {mark('a')} : --nodes 1 --ntasks 1 {mark('b')}"
    job = cluster.submit(user, f"{TWO_TASKS} {TRACED}", step)
    job.wait()
    log = job.log()
    assert written(user.traces()) == {"a-0": 3, "b-1": 3} and "warning" not in log, log
    assert f"step {job.id}.0+0 on " in log and f"step {job.id}.0+1 on " in log


@pytest.mark.soak
def test_start_finds_each_part_of_a_heterogeneous_job_by_the_id_that_it_is_told(cluster, user):
    task = (
        "sh -ec 'dftracer-ctl start --job $SLURM_JOB_ID -o out/t -d data;"
        "printf abc >data/task-$SLURM_PROCID; dftracer-ctl stop --job $SLURM_JOB_ID'"
    )
    # One host has the cgroups of both nodes, so the first part's is hidden from the second.
    hide = "mount -t tmpfs none /sys/fs/cgroup/system.slice/*guest*.scope"
    with cluster.changed(
        f"nsenter -m -t $(systemctl show -P MainPID node-second) sh -ec '{hide}'",
        "nsenter -m -t $(systemctl show -P MainPID node-second) "
        "sh -c 'umount /sys/fs/cgroup/system.slice/*guest*.scope'",
    ):
        user.call(f"srun --nodelist guest {task} : --nodelist second {task}")
    assert written(user.traces()) == marks("task")


@pytest.fixture(scope="module")
def container_plugin(tmp_path_factory):
    library = tmp_path_factory.mktemp("plugin") / "container.so"
    source = Path(__file__).with_name("container_plugin.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


IN_CONTAINER = f"srun {TRACED} sh -c 'id -u; printf abc >data/task'"


def test_a_step_in_a_container_is_recorded_if_our_plugin_is_first(cluster, user, container_plugin):
    with cluster.with_other_plugin(container_plugin, first=False):
        result = user.call(IN_CONTAINER)
    assert result.stdout == "0" and "warning" not in result.stderr
    assert written(user.traces()) == {"task": 3}


def test_a_step_in_a_container_is_told_if_our_plugin_is_last(cluster, user, container_plugin):
    with cluster.with_other_plugin(container_plugin, first=True):
        result = user.call(IN_CONTAINER)
    (line,) = result.stderr.splitlines()
    assert "has put it in a container first" in line and "plugstack.conf" in line
    assert result.stdout == "0" and user.shell("cat data/task").stdout == "abc"


def test_a_mistake_is_refused_at_submission(cluster, user):
    refusal = user.call("sbatch --dftracer='--duration soon' --wrap true", status=None)
    assert refusal.status != 0 and '--duration "soon" is no time' in refusal.stderr


@pytest.mark.soak
def test_srun_returns_to_complete_files_with_the_tasks_status(cluster, user):
    options = "--dftracer='-q -o out/t -d data -d typo --layers stdio'"
    task = "sh -c 'echo ab | sed -n \"w data/task-$SLURM_PROCID\"; exit 3'"
    result = user.call(f"srun {TWO_TASKS} {options} {task}", status=3)
    traces = user.traces()
    assert written(traces) == marks("task")
    assert sum(any(event["cat"] == "STDIO" for event in t.events) for t in traces) == 2
    assert result.stderr.count("typo matched nothing") == result.stderr.count("dftracer") == 2


@pytest.mark.soak
def test_tasks_get_the_wrappers_of_mpi(cluster, user):
    options = "--dftracer='-q -o out/t -d data --layers mpi,hdf5'"
    user.call(f"srun --mpi pmi2 {TWO_TASKS} {options} {PAYLOAD}/ranks")
    traces = user.traces()
    assert sorted(trace.named("MPI_Init")[0]["args"]["rank"] for trace in traces) == [0, 1]
    assert not any(notice["name"] == "unwrapped" for t in traces for notice in t.notices)


@pytest.mark.soak
def test_tasks_get_the_collector_of_markers_unless_they_have_one(cluster, user):
    options = "--dftracer='-q -o out/t --layers markers'"
    task = "printenv NVTX_INJECTION64_PATH INTEL_LIBITTNOTIFY64"
    result = user.call(f"env INTEL_LIBITTNOTIFY64=/opt/tool.so srun -N1 -n1 {options} {task}")
    nvtx, itt = result.stdout.split()
    assert nvtx.endswith("/lib/dftracer/libdftracer_markers.so") and itt == "/opt/tool.so"
    assert result.stderr.count("ITT ranges go to /opt/tool.so") == 1


@pytest.mark.soak
def test_wrapped_ranks_give_their_result_their_writes_and_their_mpi_calls(cluster, user):
    options = "--dftracer='-q -o out/t -d data --layers mpi'"
    result = user.call(f"srun --mpi pmi2 {TWO_TASKS} {options} {PAYLOAD}/ranks")
    traces = user.traces()
    assert (result.stdout, result.stderr) == ("3000", "")
    assert written(traces) == {"rank-0": 1000, "rank-1": 2000}
    for trace in traces:
        assert trace.named("MPI_Init") and trace.named("MPI_Reduce") and trace.named("MPI_Finalize")


@pytest.mark.soak
def test_salloc_records_its_steps_and_no_other_job_is_recorded(cluster, user):
    user.shell(f"salloc {TWO_TASKS} {TRACED} srun {mark('task')}; srun {mark('plain')}")
    assert written(user.traces()) == marks("task")


@pytest.mark.soak
def test_a_step_may_differ_from_its_job_whatever_is_exported(cluster, user):
    script = f"""
        srun /bin/{mark("inherited")}
        srun --dftracer=off /bin/{mark("exempt")}
        srun --dftracer='-o own/t' /bin/{mark("own")}
    """
    cluster.submit(user, f"{TWO_TASKS} --export NONE {TRACED}", script).wait()
    assert written(user.traces()) == marks("inherited")
    assert written(user.traces("own")) == marks("own")


@pytest.mark.soak
def test_a_job_that_a_job_submits_with_the_option_has_its_own_folder(cluster, user):
    script = f"""
        mkdir next; cd next; mkdir data
        sbatch --parsable -o log {TRACED} --wrap 'printf abc >data/next' >../next-job
    """
    cluster.submit(user, f"--nodes 1 {TRACED}", script).wait()
    Job(cluster, user, user.shell("cat next-job").stdout).wait()
    assert written(user.traces("next/out")) == {"next": 3}


@pytest.mark.soak
def test_a_step_with_no_recorded_task_gets_a_warning(cluster, user):
    user.shell("install -m 111 /bin/true unreadable")
    assert "no task of step" in user.call(f"srun {TRACED} ./unreadable").stderr
    assert "no task of step" not in user.call(f"srun {TRACED} true").stderr


@pytest.mark.soak
def test_a_timeout_that_could_drain_a_node_is_ignored(cluster, user):
    with cluster.with_plugin_setting("timeout=31"):
        result = user.call(f"srun {TRACED} {mark('task')}")
    assert 'ignoring "timeout=31"' in result.stderr
    assert written(user.traces()) == marks("task", 1)


@pytest.mark.soak
def test_the_bare_option_takes_the_jobs_variables(cluster, user):
    script = f"export DFTRACER_LOG_FILE=out/t DFTRACER_DATA_DIR=data; srun {mark('task')}"
    job = cluster.submit(user, "--dftracer", script)
    job.wait()
    assert written(user.traces()) == marks("task", 1) and "warning" not in job.log()


@pytest.mark.soak
def test_roots_job_is_recorded_without_slurm_itself(cluster, root):
    result = root.call(f"srun {TWO_TASKS} --dftracer='-o out/t -d all' {mark('task')}")
    assert [trace.app for trace in root.traces()] == ["sh", "sh"]
    assert "warning" not in result.stderr


@pytest.mark.soak
@pytest.mark.parametrize("who", ["user", "root"])
def test_start_from_outside_ends_with_the_job(request, cluster, user, who):
    tracer = request.getfixturevalue(who)
    job = cluster.submit(user, "--nodes 1", f": >ready; await started; srun {mark('later')}")
    job.wait_for("ready")
    started = tracer.call(f"dftracer-ctl start --job {job.id} -o out/t -d {user.folder}/data")
    job.release("started")
    job.wait()
    cluster.guest.wait_for_journal(f'"target job {job.id}, "[^:]*"reason exited"')
    assert (started.stderr, written(tracer.traces())) == ("", marks("later", 1))


@pytest.mark.soak
@pytest.mark.parametrize(
    ("signal", "words"),
    [("KILL", "on second ended early"), ("STOP", "may not be complete yet on second")],
)
def test_a_daemon_that_breaks_midway_fails_no_job(cluster, user, signal, words):
    task = "sh -c ': >ready; until [ -e broken ]; do sleep 0.3; done; printf abc >data/task'"
    with cluster.with_plugin_setting("timeout=15"):
        job = cluster.submit(user, "--nodelist second", f"srun {TRACED} {task}")
        job.wait_for("ready")
        with cluster.changed(
            f"systemctl kill -s {signal} second-dftracerd", "systemctl restart second-dftracerd"
        ):
            job.release("broken")
            job.wait()
    assert words in job.log() and user.shell("cat data/task").stdout == "abc"


@pytest.mark.soak
def test_a_missing_helper_or_output_folder_fails_no_job(cluster, user):
    with cluster.with_plugin_setting("ctl=/gone"):
        assert "cannot run /gone" in user.call(f"srun {TRACED} {mark('a')}").stderr
    assert "cannot write" in user.call(f"srun --dftracer='-o /etc/t' {mark('b')}").stderr
    assert user.shell("cat data/*").stdout == "abc" * 2


@pytest.mark.soak
def test_run_under_mpiexec(cluster, user):
    result = user.call(f"mpiexec -n 4 {RUN} {PAYLOAD}/ranks")
    traces = user.traces()
    assert (result.stdout, written(traces)) == ("10000", MPI_WRITES)
    assert sorted(trace.metadata("PR")["rank"] for trace in traces) == list("0123")


@pytest.mark.soak
@pytest.mark.parametrize("launcher", ["mpiexec -n 4", "srun --mpi pmi2 --nodes 1 --ntasks 4"])
def test_run_under_a_launcher_with_no_service(cluster, root, launcher):
    with cluster.without_services():
        result = root.call(f"{launcher} {RUN} {PAYLOAD}/ranks")
    assert (result.stdout, written(root.traces())) == ("10000", MPI_WRITES)
    cluster.guest.wait_for("! pgrep -f 'dftracerd privat[e]'")


@pytest.mark.soak
def test_the_end_of_one_job_spares_the_private_daemon_of_another(cluster, make_user):
    first, second = make_user("root"), make_user("root")
    script = f"{RUN} sh -c ': >ready; until [ -e go ]; do sleep 0.3; done; printf abc >data/last'"
    with cluster.without_services():
        jobs = []
        for owner in (first, second):
            jobs.append(cluster.submit(owner, "--nodelist guest", script))
            jobs[-1].wait_for("ready")
        for job in jobs:
            job.release("go")
            job.wait()
    assert written(first.traces()) == written(second.traces()) == {"last": 3}


@pytest.mark.soak
def test_run_around_srun_warns_and_sees_no_rank(cluster, user):
    result = user.call(f"{RUN} srun {TWO_TASKS} {mark('task')}")
    assert "sees only this node" in result.stderr and user.traces() == []
