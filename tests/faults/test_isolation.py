"""Whatever Bob does, Alice loses nothing. Each fixed table is filled here."""

import os
import shutil
import signal
import textwrap
import time

import pytest
from support.holdings import holdings, map_entries, memory, wait_for_holdings
from support.tracer import WORKLOADS, wait_until
from support.traces import totals, writes
from support.users import ALICE, BOB, become, recorded_load

THREE_QUARTERS_OF_SLOTS = 32768 * 3 // 4 * 3 // 4
THREE_QUARTERS_OF_FILES = 131072 * 3 // 4


def python_job(user, script, *flags):
    """Returns once the recorded script has ended. Its process stays, with all that it holds."""
    text = (
        f"import os, resource, sys\ninput()\n{textwrap.dedent(script)}\nprint(flush=True)\ninput()"
    )
    job = user.spawn("/usr/bin/python3", "-Sc", text)
    recording = user.start(job.pid, ("-o", "out/t", "-d", "data", *flags))
    print(file=job.stdin, flush=True)
    assert job.stdout.readline() == "\n"
    return recording


def holding_files(count, folder="data"):
    return f"""
        resource.setrlimit(resource.RLIMIT_NOFILE, (1020, 1020))
        (ready, say_ready), (release, kept) = os.pipe(), os.pipe()
        for _ in range({count} // 1000):
            if not os.fork():
                os.close(kept)
                held = [os.open("{folder}", os.O_RDONLY) for _ in range(1000)]
                os.write(say_ready, b"x")
                os.read(release, 1)
                os._exit(0)
            os.read(ready, 1)
    """


@pytest.mark.parametrize("recorder", ["themselves", "root"])
def test_a_full_ring_is_its_owners_alone(serve, user, recorder):
    service = serve("ring_size: 256K")
    alice, bob = user(service), user(service, BOB)
    jobs = []
    for owner in (bob, alice):
        puppet, tracer = owner.puppet(), owner if recorder == "themselves" else user(service, 0)
        jobs.append((puppet, tracer, tracer.start(puppet.pid, ("-o", "out/t", "-d", owner.data))))
    service.process.send_signal(signal.SIGSTOP)
    for (puppet, _, _), count in zip(jobs, (100_000, 1000), strict=True):
        puppet.do("write", count, "data/f")
    service.process.send_signal(signal.SIGCONT)
    bobs, alices = (totals(tracer.ctl("stop", recording).stderr) for _, tracer, recording in jobs)
    assert alices == (1002, 0)
    assert sum(bobs) == 100_002 and bobs[1] > 90_000


def as_each(users, script):
    """A line of shell that runs the script in the background as each user, in their folder."""
    return "".join(f"(cd {u.folder}; exec {' '.join(become(u.uid))} {script}) & " for u in users)


def test_root_finds_two_users_under_one_launcher_and_keeps_them_apart(serve, user):
    service = serve("ring_size: 256K")
    alice, bob, root = user(service), user(service, BOB), user(service, 0)
    for owner in (alice, bob):
        os.mkfifo(owner.folder / "orders")
    launcher = root.spawn(
        "sh", "-c", as_each((alice, bob), f"{root.programs}/puppet <>orders") + "wait"
    )
    pids = [int(launcher.stdout.readline()) for _ in range(2)]
    try:
        recording = root.start(launcher.pid, ("-o", "out/t", "-d", alice.data, "-d", bob.data))
        service.process.send_signal(signal.SIGSTOP)
        for owner, order in ((bob, "write 100000 data/bobs"), (alice, "write 1000 data/alices")):
            (owner.folder / "orders").write_text(f"{order}\n")
            assert launcher.stdout.readline() == "0\n"
        service.process.send_signal(signal.SIGCONT)
        summary = root.ctl("stop", recording).stderr
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
    lost = {name: trace.lost for trace in root.traces() for name in writes(trace)}
    assert lost["alices"] == 0 and lost["bobs"] > 90_000 and "several users" not in summary


@pytest.mark.parametrize("uids", [(ALICE, ALICE), (ALICE, BOB)])
def test_root_is_warned_if_its_launcher_starts_several_users_programs(serve, user, uids):
    service = serve()
    script = as_each([user(service, uid) for uid in uids], "true") + "wait"
    summary = user(service, 0).run("sh", "-c", script).stderr
    assert ("several users" in summary) == (uids[0] != uids[1])


def test_the_table_of_files(serve, user):
    service = serve()
    alice, bob = user(service), user(service, BOB)
    before = holdings(service)
    (alice.data / "link").symlink_to("../stored")
    puppet, _ = alice.recorded_puppet()
    puppet.do("write", 1, "stored")
    puppet.do("open", os.O_RDONLY, "data/link")
    python_job(bob, holding_files(140_000))
    assert 0 <= map_entries(service.process.pid) - THREE_QUARTERS_OF_FILES < 1000
    for command, path in (("pread", ""), ("open", "data/link"), ("write", "data/f"), ("pread", "")):
        puppet.do(command, 0, path)
    alice.ctl("stop", "--all"), bob.ctl("stop", "--all")
    reads = alice.trace().named("pread")
    assert [event["path"] for event in reads] == [str(alice.data / "link")] * 2
    assert not any("filter_uncertain" in event["args"] for event in alice.trace().events)
    wait_for_holdings(service, before)


MANY_THREADS = f"""
    import _thread
    _thread.stack_size(32768)
    fd, never = os.open("data", os.O_RDONLY), _thread.allocate_lock()
    (ready, say_ready) = os.pipe()
    never.acquire()
    def work():
        os.fstat(fd), os.write(say_ready, b"x"), never.acquire()
    for _ in range({THREE_QUARTERS_OF_SLOTS + 500}):
        _thread.start_new_thread(work, ()), os.read(ready, 1)
"""


def test_the_table_of_threads(serve, user):
    service = serve()
    alice, bob = user(service), user(service, BOB)
    bobs = python_job(bob, MANY_THREADS)
    load, alices = recorded_load(alice)
    issued = load.do("threads", 1000)
    assert totals(alice.ctl("stop", alices).stderr) == (issued, 0)
    assert totals(bob.ctl("stop", bobs).stderr)[1] >= 500


@pytest.mark.soak
def test_the_table_of_schedules(serve, user):
    service = serve()
    alice, bob = user(service), user(service, BOB)
    bobs = python_job(bob, MANY_THREADS, "--layers", "waits")
    load, alices = recorded_load(alice, "--layers", "waits")
    load.do("threads", 1000)
    assert totals(alice.ctl("stop", alices).stderr)[1] == 0
    assert len({line["tid"] for line in alice.trace().totals}) == 1001
    assert totals(bob.ctl("stop", bobs).stderr)[1] >= 500


@pytest.mark.soak
def test_the_table_of_processes(serve, user):
    service = serve("limits: {processes: 40000}")
    alice, bob = user(service), user(service, BOB)
    puppet, bobs = bob.recorded_puppet()
    for _ in range(THREE_QUARTERS_OF_SLOTS + 99):
        puppet.do("fork", 0, "/dev/null")
    load, alices = recorded_load(alice)
    load.do("live", 1000)
    assert "left out" not in alice.ctl("stop", alices).stderr and len(alice.traces()) == 1001
    assert "at the limit on recorded processes: 100" in bob.ctl("stop", bobs).stderr


@pytest.mark.soak
def test_the_table_of_owners(serve, user):
    service = serve("ring_size: 64K")
    users = [user(service, 62000 + i) for i in range(256)]
    puppets = [each.recorded_puppet()[0] for each in users[:-1]]
    last = users[-1].puppet()
    assert "255 users are being recorded" in users[-1].refused("start", "--pid", last.pid)
    assert users[0].can_trace()
    puppets[1].exit()
    wait_until(lambda: not users[-1].ctl("start", "--pid", last.pid, status=None).returncode)


@pytest.mark.soak
def test_the_table_of_recordings(serve, user):
    service = serve("limits: {recordings: 2000}")
    alice, bob = user(service), user(service, BOB)
    for _ in range(768 // 4):
        puppet = bob.puppet()
        for _ in range(4):
            bob.start(puppet.pid)
    assert "the node is at its limit" in bob.refused("start", "--pid", bob.puppet().pid)
    assert alice.can_trace()


def test_the_table_of_muted_files(alice):
    script = """
        resource.setrlimit(resource.RLIMIT_NOFILE, (1020, 1020))
        others = [os.open(".", os.O_RDONLY) for _ in range(1000)]
        own = os.open("data", os.O_RDONLY)
        for _ in range(50):
            for fd in (*others, own):
                os.fsync(fd)
    """
    alice.ctl("stop", python_job(alice, script))
    assert (len(alice.trace().named("fsync")), alice.trace().lost) == (50, 0)


IN_A_LONG_FOLDER = """
        os.chdir("data")
        for _ in range(15):
            os.mkdir("d" * 250), os.chdir("d" * 250)
"""
# Capture keeps the name of each open file, and a recording keeps each name that a trace has.
LONG_NAMES_HELD_OPEN = IN_A_LONG_FOLDER + holding_files(60_000, ".")
LONG_NAMES_IN_THE_TRACE = f"""{IN_A_LONG_FOLDER}
        for number in range(2000):
            os.access(str(number), os.F_OK)
"""


@pytest.mark.parametrize(
    ("config", "script", "reason"),
    [
        ("memory_max: 250M", LONG_NAMES_HELD_OPEN, "memory_max"),
        ("limits: {memory: 8M}", LONG_NAMES_IN_THE_TRACE, "limits.memory"),
    ],
    ids=["memory_max", "limits.memory"],
)
def test_the_user_who_takes_the_memory_is_the_one_who_is_stopped(
    serve, user, config, script, reason
):
    service = serve(f"ring_size: 16M\n{config}")
    alice, bob = user(service), user(service, BOB)
    puppet, alices = alice.recorded_puppet()
    for _ in range(4):
        puppet.do("fork", 0, "data/child")
    bobs = python_job(bob, script)
    wait_until(lambda: not bob.recordings())
    assert f"ended early, by the service's {reason}" in bob.ctl("stop", bobs).stderr
    puppet.do("write", 1, "data/f")
    assert "warning" not in alice.ctl("stop", alices).stderr
    assert sum(sum(writes(trace).values()) for trace in alice.traces()) == 5


def test_open_files_past_the_allowance_are_their_owners_counted_loss(serve, user):
    service = serve("limits: {memory: 8M}")
    alice, bob = user(service), user(service, BOB)
    puppet, alices = alice.recorded_puppet()
    before = memory(service)
    bobs = python_job(bob, IN_A_LONG_FOLDER + holding_files(20_000, "."))
    assert len(bob.recordings()) == 1
    assert memory(service) - before < 32 << 20  # the names come to 72 MiB
    puppet.do("write", 1, "data/f")
    assert totals(alice.ctl("stop", alices).stderr) == (3, 0)
    bob.ctl("stop", bobs)
    traces = bob.traces()
    opens = sum(len(trace.named("open")) for trace in traces)
    assert opens < 2000 and opens + sum(trace.lost for trace in traces) >= 20_000


def test_a_stop_that_hangs_does_not_suspend_its_users_limit_on_memory(serve, user, gated):
    bob = user(serve("ring_size: 16M\nlimits: {memory: 8M}"), BOB)
    puppet, first = bob.recorded_puppet("-o", gated.path / "t")
    with gated.hanging():
        puppet.do("write", 1, "data/f")
        gated.wait_for_callers()
        stopping = bob.begin_ctl("stop", first)
        wait_until(lambda: bob.recordings()[0]["stopping"])
        time.sleep(2)  # for so long, its memory is expected to go by itself
        second = python_job(bob, LONG_NAMES_IN_THE_TRACE)
        wait_until(lambda: len(bob.recordings()) < 2)
        assert [str(recording["id"]) for recording in bob.recordings()] == [first]
    assert stopping.wait(60) == 0
    assert "ended early, by the service's limits.memory" in bob.ctl("stop", second).stderr


def test_requests_that_are_never_reaped_are_bounded_for_their_owner(alice):
    program = shutil.copy(WORKLOADS / "floods", alice.folder)
    job = alice.spawn(program, "aio_reaped_in_user_space")
    job.stdout.readline()
    recording = alice.start(job.pid)
    print(file=job.stdin, flush=True)
    issued = int(job.stdout.readline())
    waiting = sum(process["queue_depth"] for process in alice.recordings()[0]["processes"])
    assert issued > 2 * waiting and waiting <= 131072 + 4 * 1024
    recorded, lost = totals(alice.ctl("stop", recording).stderr)
    assert recorded + lost == issued + 3  # and the forks


def test_a_large_batch_of_opens_into_registered_slots(alice):
    """Were the work quadratic in the batch, it would outlast the command's patience."""
    (alice.data / "f").touch()
    program = shutil.copy(WORKLOADS / "floods", alice.folder)
    issued = int(alice.run(program, "uring_open_batches", input="\n", timeout=30).stdout)
    trace = alice.trace()
    assert len(trace.named("open")) + trace.lost >= issued == 96_000
    assert {event["path"] for event in trace.named("open")} == {str(alice.data / "f")}
