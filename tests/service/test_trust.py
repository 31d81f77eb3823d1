"""Nobody reaches anybody else's processes, recordings or files."""

import os
import shutil
import stat
import struct
import subprocess

import pytest
from support.protocol import ask
from support.tracer import WORKLOADS
from support.traces import load_traces, writes
from support.users import ALICE, BOB, TEAM

CAP_NET_BIND_SERVICE = 10


@pytest.fixture(scope="session")
def privileged_programs(programs):
    for name, mode in (("setuid", 0o4755), ("setgid", 0o2755), ("unreadable", 0o711)):
        os.chown(shutil.copy(programs / "puppet", programs / name), BOB, BOB)
        (programs / name).chmod(mode)
    permitted = struct.pack("<5I", 0x02000001, 1 << CAP_NET_BIND_SERVICE, 0, 0, 0)
    os.setxattr(
        shutil.copy(programs / "puppet", programs / "capable"), "security.capability", permitted
    )
    return programs


PRIVILEGED = pytest.mark.parametrize("name", ["setuid", "setgid", "capable", "unreadable"])


def test_another_users_process_is_refused(alice, bob, root):
    for pid in (bob.puppet().pid, root.puppet().pid):
        assert "permission denied" in alice.refused("start", "--pid", pid, "-o", "out/t")
        assert "permission denied" in alice.refused("stop", "--pid", pid)
        assert ask(alice.connection(), "op=find", f"pid={pid}")["code"] == "denied"
    assert not alice.out.exists()


def test_another_users_recording_is_as_good_as_none(alice, bob, root):
    puppet, recording = bob.recorded_puppet()
    puppet.do("write", 1, "data/secret")
    assert alice.recordings() == []
    assert len(alice.ctl("status").stdout.splitlines()) == 1
    assert "secret" not in alice.ctl("top").stdout
    assert "no recording" in alice.refused("top", recording)
    assert alice.refused("stop", recording).replace(recording, "N") == alice.refused(
        "stop", "999999"
    ).replace("999999", "N")
    assert ask(alice.connection(), "op=wait", f"id={recording}")["code"] == "not-found"
    alice.ctl("stop", "--all")
    assert [(each["id"], each["uid"]) for each in root.recordings()] == [(int(recording), BOB)]
    root.ctl("stop", recording)
    assert bob.trace().path.stat().st_uid == BOB


def test_roots_recording_of_a_users_process_is_roots(alice, root):
    puppet = alice.puppet()
    recording = root.start(puppet.pid)
    assert alice.recordings() == []
    assert "no recording" in alice.refused("stop", "--pid", puppet.pid)
    root.ctl("stop", recording)


def test_a_request_cannot_name_its_own_credentials(alice, bob):
    claims = ("uid=0", "gid=0", "group=0", "privileged=1", f"cwd={alice.folder}")
    connection = alice.connection()
    assert ask(connection, "op=start", f"pid={bob.puppet().pid}", *claims)["code"] == "denied"
    own = f"pid={alice.puppet().pid}"
    assert ask(connection, "op=start", own, f"output={bob.folder}/t", *claims)["code"] == "denied"


def test_a_process_that_could_not_be_ptraced_is_refused(alice):
    hidden = alice.puppet()
    hidden.do("dumpable", 0)
    for puppet in (hidden, alice.puppet(group=TEAM)):
        assert "permission denied" in alice.refused("start", "--pid", puppet.pid)


@PRIVILEGED
def test_a_privileged_program_is_refused(alice, privileged_programs, name):
    assert "permission denied" in alice.refused("start", "--pid", alice.puppet(name).pid)


@PRIVILEGED
def test_recording_stops_at_a_privileged_exec(alice, privileged_programs, name):
    alice.data.chmod(0o777)
    puppet, recording = alice.recorded_puppet()
    puppet.do("write", 1, "data/before")
    assert puppet.do("exec", 0, privileged_programs / name) == puppet.pid
    puppet.do("write", 1, "data/secret")
    puppet.do("fork", 0, "data/secret")
    assert "setuid or privileged program: 1" in alice.ctl("stop", recording).stderr
    assert "secret" not in str(alice.trace().records)
    assert writes(alice.trace()) == {"before": 1}


def test_a_process_whose_threads_keep_running_exec_is_never_refused(alice):
    job = alice.spawn(shutil.copy(WORKLOADS / "hard_cases", alice.folder), "exec_for_ever")
    connection = alice.connection()
    for _ in range(3000):
        assert "error" not in ask(connection, "op=find", f"pid={job.pid}")
    for _ in range(30):
        assert "privileged" not in alice.ctl("stop", alice.start(job.pid)).stderr


def test_a_job_in_a_user_namespace_of_its_own_stays_recorded(alice):
    alice.run("unshare", "--map-root-user", "sh", "-c", "exec dd if=/dev/zero of=data/f count=1")
    assert [event["args"]["ret"] for event in alice.trace().named("write")] == [512]


def test_root_keeps_recording_past_a_privileged_exec(alice, root, privileged_programs):
    puppet = alice.puppet()
    recording = root.start(puppet.pid, ("-o", "out/t", "-d", alice.data))
    puppet.do("exec", 0, privileged_programs / "capable")
    puppet.do("write", 1, "data/after")
    root.ctl("stop", recording)
    assert writes(root.trace()) == {"after": 1}


def test_a_privileged_descendant_is_left_out_with_a_warning(alice, privileged_programs):
    alice.data.chmod(0o777)
    shell = alice.spawn("sh", "-c", f"{privileged_programs}/setuid; true")
    shell.stdout.readline()
    started = alice.ctl("start", "--pid", shell.pid, "-o", "out/t", "-d", "data")
    assert "left out 1 processes that you may not trace" in started.stderr
    shell.communicate("write 1 data/secret\n")
    alice.ctl("stop", started.stdout.strip())
    assert (alice.data / "secret").exists() and alice.traces() == []


@pytest.mark.parametrize("umask", [0o077, 0o002])
def test_files_belong_to_the_caller_and_follow_their_umask(user, service, umask):
    alice = user(service, umask=umask)
    alice.run("sh", "-c", "echo > data/f", flags=("-o", "out/deeper/t", "-d", "data"))
    path = alice.trace().path
    for made, mode in ((path, 0o666), (path.parent, 0o777), (alice.out, 0o777)):
        status = made.stat()
        assert (status.st_uid, status.st_gid) == (ALICE, ALICE)
        assert stat.S_IMODE(status.st_mode) == mode & ~umask


def test_supplementary_groups_open_and_close_folders(user, service, folder):
    member, stranger = user(service, groups=[TEAM]), user(service)
    for name, mode, welcome, unwelcome in (
        ("team", 0o2770, member, stranger),
        ("not-team", 0o2707, stranger, member),
    ):
        shared = folder / name
        shared.mkdir()
        os.chown(shared, 0, TEAM)
        shared.chmod(mode)
        assert "Permission denied" in unwelcome.refused("run", "-o", shared / "t", "--", "true")
        welcome.run("sh", "-c", "echo > data/f", flags=("-o", shared / "t", "-d", "data"))
        assert [(p.stat().st_uid, p.stat().st_gid) for p in shared.iterdir()] == [(ALICE, TEAM)]


def test_the_daemons_own_group_opens_nothing(alice, root):
    root.data.chmod(0o775)
    assert "Permission denied" in alice.refused("run", "-o", root.data / "t", "--", "true")


def test_a_symlink_leads_only_where_the_caller_could_write(alice, root):
    alice.call("ln", "-s", root.data, "link")
    for output in ("link/t", "link/new/t", "link/../t", f"/proc/{os.getpid()}/root{root.data}/t"):
        assert "Permission denied" in alice.refused("run", "-o", output, "--", "true")
    assert [path.name for path in root.folder.rglob("*")] == ["data"]


def test_symlinks_planted_during_a_recording_are_not_followed(alice, root):
    (root.data / "precious").write_text("kept")
    puppet, recording = alice.recorded_puppet()
    alice.call("ln", "-s", root.data / "precious", f"out/t-puppet-{puppet.pid}.pfw.gz")
    alice.call("ln", "-s", root.data / "new", f"out/t-puppet-{puppet.pid}.1.pfw.gz")
    alice.call("mv", "out", "moved")
    alice.call("ln", "-s", root.data, "out")
    puppet.do("write", 1, "data/f")
    alice.ctl("stop", recording)
    assert {path.name: path.read_text() for path in root.data.iterdir()} == {"precious": "kept"}
    alice.call("find", "moved", "-type", "l", "-delete")
    assert [writes(trace) for trace in load_traces(alice.folder / "moved")] == [{"f": 1}]


def test_a_settings_file_is_read_as_the_caller(alice, root):
    secret = root.data / "secret.yaml"
    secret.write_text("password: hunter2\n")
    secret.chmod(0o600)
    result = alice.run("true", env={"DFTRACER_CONFIGURATION": str(secret)}, status=2)
    assert "Permission denied" in result.stderr and "password" not in result.stderr


def test_the_writers_own_descriptors_do_not_lead_to_the_log(alice):
    result = alice.run("true", env={"DFTRACER_CONFIGURATION": "/proc/self/fd/2"}, status=None)
    assert "line" not in result.stderr and "dftracerd" not in result.stderr


def test_root_without_capabilities_is_an_ordinary_user(root, alice):
    root.launcher = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    puppet, _ = alice.recorded_puppet()
    assert root.recordings() == []
    assert "permission denied" in root.refused("stop", "--pid", puppet.pid)
    assert root.can_trace()


def test_a_connection_is_dead_to_its_process_after_a_setuid_exec(alice, privileged_programs):
    connection = alice.connection()
    assert "status" in ask(connection, "op=status")
    holder = alice._children[-1]
    print("exec 0", privileged_programs / "setuid", file=holder.stdin)
    holder.stdout.readline()
    assert ask(connection, "op=start", f"pid={alice.puppet().pid}")["code"] == "denied"
    assert ask(connection, "op=init", "io=1", "env=DFTRACER_ENABLE=1")["code"] == "denied"


def test_a_full_folder_is_its_owners_trouble_alone(alice, bob):
    alice.out.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", alice.out], check=True)
    puppet, recording = alice.recorded_puppet("--no-compress")
    puppet.do("write", 5000, "data/f")
    assert bob.can_trace()
    assert "No space left on device" in alice.refused("stop", recording)
