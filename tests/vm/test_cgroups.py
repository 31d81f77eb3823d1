"""Recordings of a cgroup, in the unified hierarchy and in a v1 hierarchy beside it."""

import itertools

import pytest
from guest import BATCH, PAYLOAD, Worker

MOUNTS = {"v1": "/run/freezer", "v2": "/sys/fs/cgroup"}
_names = itertools.count(1)


class Cgroup:
    def __init__(self, guest, parent, owner="root"):
        self.guest, self.path = guest, f"{parent}/job{next(_names)}"
        self.target = f"--cgroup {self.path}"
        self.enter = f"echo $BASHPID >{self.path}/cgroup.procs"
        guest.call(f"mkdir {self.path}; chown {owner} {self.path}")

    def child(self):
        return Cgroup(self.guest, self.path)

    def take(self, pid, file="cgroup.procs"):
        self.guest.call(f"echo {pid} >{self.path}/{file}")

    def wait_for_end(self, started):
        self.guest.wait_for_journal(
            f'"stop: recording {started.stdout}, "[^:]*"cgroup {self.path}, "[^:]*"reason exited"'
        )


@pytest.fixture(scope="module")
def make_cgroup(guest):
    guest.call(f"mkdir -p {MOUNTS['v1']}; mount -t cgroup -o freezer none {MOUNTS['v1']}")
    return lambda version, owner="root": Cgroup(guest, MOUNTS[version], owner)


@pytest.fixture(params=MOUNTS)
def version(request):
    return request.param


@pytest.fixture
def job(make_cgroup, version):
    """Owned by root, as a batch system leaves it."""
    return make_cgroup(version)


def start_for(tracer, job, output="out"):
    """With no data dir, to record the files of any user."""
    return tracer.call(f"dftracer-ctl start {job.target} -o {output}/t")


@pytest.mark.parametrize("who", ["user", "root"])
def test_members_sub_cgroups_and_latecomers_are_recorded_and_no_one_else(request, job, user, who):
    tracer = request.getfixturevalue(who)
    member = user.worker("member", before=job.enter)
    below = user.worker("below", before=job.child().child().enter)
    moved, outsider = user.worker("moved"), user.worker("outsider")
    member.write()
    started = start_for(tracer, job)
    moved.write()

    job.take(moved.pid)
    # Enters as root and then becomes the user, as a job step does.
    launched = user.worker("launched", before=job.child().enter)
    for worker in (member, below, moved, launched, outsider):
        worker.write()
    member.write_in_child()
    tracer.stop(started)
    member.write()

    written = tracer.written()
    expected = {worker.key: BATCH for worker in (member, below, moved, launched)}
    assert {key: written.pop(key, 0) for key in expected} == expected
    assert [(path, size) for (_, path), size in written.items()] == [(member.path, BATCH)]


def test_a_step_that_is_root_in_the_users_own_namespace_is_adopted(job, user, other):
    """As pyxis starts one: it has every capability there before any hook could take it in."""
    member = user.worker("member", before=job.enter)
    started = user.start(job.target)
    steps = []
    for owner in (user, other):
        path = f"{owner.folder}/data/step"
        ids = owner.shell(f'echo "$(unshare --map-root-user {PAYLOAD}/worker {path} 2>&-)"').stdout
        steps.append(Worker(user.guest, path, *map(int, ids.split())))
        owner.workers.append(steps[-1])
        job.take(steps[-1].pid)
    for worker in (member, *steps):
        worker.write()
    (recording,) = user.recordings()
    user.stop(started)
    assert {process["pid"] for process in recording["processes"]} == {member.pid, steps[0].pid}
    assert user.written() == {member.key: BATCH, steps[0].key: BATCH}


def test_it_ends_by_itself_with_its_last_process(job, user):
    first, last = user.worker("a", before=job.enter), user.worker("b", before=job.child().enter)
    started = user.start(job.target)
    first.write()
    first.kill()
    user.guest.call("sleep 0.5")
    last.write()
    last.kill()
    job.wait_for_end(started)
    assert user.written() == {first.key: BATCH, last.key: BATCH}


def test_an_empty_cgroup_waits_for_its_first_process_or_its_removal(make_cgroup, version, user):
    job, unused = make_cgroup(version, "user1"), make_cgroup(version, "user1")
    started, in_vain = user.start(job.target), user.start(unused.target, output="unused")
    user.guest.call(f"sleep 0.5; rmdir {unused.path}")
    unused.wait_for_end(in_vain)
    user.call("dd if=/dev/zero of=data/file bs=100 count=3", before=job.enter)
    job.wait_for_end(started)
    assert list(user.written().values()) == [300]


def test_a_cgroup_that_is_not_the_callers_is_refused(make_cgroup, version, job, user, other):
    theirs = other.worker(before=job.enter)
    delegated, empty = make_cgroup(version, "user2"), make_cgroup(version)
    for refused in (job, delegated, empty):
        assert "is not yours" in user.start(refused.target, status=1).stderr
    mine = user.worker(before=job.child().enter)
    assert "is not yours" in user.start(job.target, status=1).stderr
    theirs.kill()
    user.stop(user.start(job.target))
    assert mine.finish() == 0


def test_a_user_does_not_see_what_others_do_in_their_cgroup(job, user, other, root):
    mine, launcher = user.worker(before=job.enter), root.worker(before=job.enter)
    started = start_for(user, job)
    assert "left out 1 processes that you may not trace" in started.stderr
    moved = other.worker("moved")
    job.take(moved.pid)
    launched = other.worker("launched", before=job.enter)
    for worker in (launcher, moved, launched, mine):
        worker.write()
    launcher.write_in_child()
    other.call(f"dftracer-ctl stop {started.stdout}", status=1)
    user.stop(started)
    assert [trace.pid for trace in user.traces()] == [mine.pid]


def test_an_inner_recording_hides_nothing_from_an_outer_one(make_cgroup, version, user, root):
    job = make_cgroup(version)
    step = Cgroup(user.guest, job.path, "user1")
    inner = user.start(step.target)
    early = root.worker("early", before=step.enter)
    outer = start_for(root, job)
    late, mine = root.worker("late", before=step.enter), user.worker()
    step.take(mine.pid)
    for worker in (early, late, mine):
        worker.write()
    user.stop(inner)
    root.stop(outer)
    assert user.written() == {mine.key: BATCH}
    assert root.written() == {early.key: BATCH, late.key: BATCH, mine.key: BATCH}


def test_a_cgroup_is_in_four_recordings_of_its_user_and_one_of_roots(job, user, root):
    early = user.worker("early", before=job.enter)
    outputs = [f"out{i}" for i in range(4)]
    started = [user.start(job.target, output=output) for output in outputs]
    assert "as many recordings as it can be" in user.start(job.target, status=1).stderr
    roots = start_for(root, job)
    late = user.worker("late", before=job.enter)
    early.write(), late.write()
    for recording, output in zip(started, outputs, strict=True):
        user.stop(recording)
        assert user.written(output) == {early.key: BATCH, late.key: BATCH}
    late.write()
    root.stop(roots)
    assert root.written() == {early.key: BATCH, late.key: 2 * BATCH}


def test_roots_recordings_of_a_cgroup_take_none_of_its_users_four(make_cgroup, user, root):
    job = make_cgroup("v2", "user1")
    roots = [start_for(root, job, f"out{i}") for i in range(2)]
    own = [user.start(job.target, output=f"out{i}") for i in range(4)]
    worker = user.worker()
    job.take(worker.pid)
    worker.write()
    for tracer, recordings in ((user, own), (root, roots)):
        for i, recording in enumerate(recordings):
            tracer.stop(recording)
            assert tracer.written(f"out{i}") == {worker.key: BATCH}


@pytest.mark.parametrize("apart", [True, False])
def test_users_who_come_to_empty_cgroups_share_rings_only_in_the_same_one(
    make_cgroup, user, other, root, apart
):
    jobs = [make_cgroup("v2") for _ in range(1 + apart)]
    started = [start_for(root, job, f"out{i}") for i, job in enumerate(jobs)]
    user.worker(before=jobs[0].enter), other.worker(before=jobs[-1].enter)
    for recording in started:
        assert ("several users" in root.stop(recording).stderr) != apart


def test_a_running_program_that_is_moved_in_has_its_regions_recorded(make_cgroup, user):
    job, worker = make_cgroup("v2", "user1"), user.worker(program="worker-regions")
    started = user.start(job.target)
    job.take(worker.pid)
    user.guest.call("sleep 2")
    worker.write()
    user.stop(started)
    assert [region["name"] for region in user.traces()[0].regions] == ["batch"]


def test_moving_one_thread_records_its_process_under_its_pid(make_cgroup, user):
    job, worker = make_cgroup("v1", "user1"), user.worker()
    started = user.start(job.target)
    job.take(worker.thread, "tasks")
    worker.write()
    user.stop(started)
    assert user.written() == {worker.key: BATCH}


def test_a_threaded_cgroup_has_its_members_recorded(make_cgroup, user):
    job = make_cgroup("v2")
    threaded = job.child()
    user.guest.call(f"echo threaded >{threaded.path}/cgroup.type")
    worker = user.worker(before=threaded.enter)
    started = user.start(threaded.target)
    worker.write()
    user.stop(started)
    assert user.written() == {worker.key: BATCH}


def test_a_unit_is_named_as_systemd_and_proc_name_it(guest, user):
    guest.call(f"""
        systemd-run --unit job --uid user1 -p Type=forking -p GuessMainPID=yes \\
            {PAYLOAD}/worker {user.folder}/data/file
    """)
    cgroup = guest.output("systemctl show --value -p ControlGroup job")
    started = user.start(f"--cgroup {cgroup}")
    guest.call("systemctl kill --signal USR1 job")
    guest.wait_for(f"(($(stat -c %s {user.folder}/data/file) == {BATCH}))")
    guest.call("systemctl stop job")
    guest.wait_for_journal(f'"stop: recording {started.stdout}, "[^:]*"cgroup {cgroup}"')
    assert sorted(user.written().values()) == [len(str(BATCH)), BATCH]


def test_what_is_no_jobs_cgroup_is_refused(make_cgroup, root):
    for path in (*MOUNTS.values(), "/"):
        assert "root cgroup" in root.start(f"--cgroup {path}", status=1).stderr
    for path in ("/sys/fs/cgroup/missing", "/etc", "/sys/fs/cgroup/cgroup.procs"):
        assert "cannot open the cgroup" in root.start(f"--cgroup {path}", status=1).stderr


def test_the_daemon_never_records_itself(guest, root):
    worker = root.worker()  # in the test shell's unit, beside the daemon's
    started = root.call("dftracer-ctl start --cgroup /system.slice -o out/t -d all")
    worker.write()
    root.stop(started)
    apps = {trace.app for trace in root.traces()}
    assert "worker" in apps
    assert not any(app.startswith("dftracerd") for app in apps)


def test_a_job_is_found_from_inside_whatever_its_folder_is_called(guest, user):
    """As Slurm 26.05 lays it out, on a node that no batch script or extern step holds open."""
    tasks = f"{MOUNTS['v2']}/other.scope/sEKNKTV3WPV500/step_0/user"
    enter = f"mkdir -p {tasks}; echo $BASHPID >{tasks}/cgroup.procs; export SLURM_JOB_ID=900"
    worker = user.worker(before=enter)
    assert "no Slurm cgroup" in user.start("--job 901", before=enter, status=1).stderr
    assert "PrologFlags=Contain" in user.start("--job 900", before=enter).stderr
    worker.write()
    assert "no recording of job 90 " in user.call("dftracer-ctl stop --job 90", status=1).stderr
    user.call("dftracer-ctl stop --job 900")
    assert user.written() == {worker.key: BATCH}
