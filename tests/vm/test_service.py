"""The installed service, as an ordinary user and an administrator meet it."""

import re

import pytest
from guest import BATCH, PAYLOAD, SPARE_DISK

CONFIG = "/etc/dftracer/dftracerd.yaml"
DROP_IN = "/run/systemd/system/dftracerd.service.d"


@pytest.fixture
def reconfigure(guest):
    """Restarts the service with other settings, until the test ends."""

    def restart(config, status=0):
        guest.call(f"echo '{config}' >{CONFIG}; systemctl restart dftracerd.service", status)

    guest.call(f"cp {CONFIG} /run/shipped.yaml")
    yield restart
    if guest.running:
        guest.call(f"""
            cp /run/shipped.yaml {CONFIG}
            systemctl stop dftracerd.service
            systemctl reset-failed
            systemctl start dftracerd.socket
        """)


@pytest.fixture
def short_watchdog(guest):
    guest.call(f"""
        mkdir {DROP_IN}
        printf '[Service]\\nWatchdogSec=4\\nWatchdogSignal=KILL\\n' >{DROP_IN}/test.conf
        systemctl daemon-reload
        systemctl restart dftracerd.service
    """)
    yield
    if guest.running:
        guest.call(f"rm -r {DROP_IN}; systemctl stop dftracerd.service; systemctl daemon-reload")


def record_one_batch(user):
    worker = user.worker()
    worker.write()
    started = user.start(f"--pid {worker.pid}")
    worker.write()
    summary = user.stop(started).stderr
    worker.write()
    assert user.written() == {worker.key: BATCH}, summary
    assert worker.finish() == 3 * BATCH
    return worker, started.stdout


def test_the_guest_is_debian_on_its_own_kernel_with_no_network(guest):
    assert guest.output("uname -r").startswith("6.1.")
    assert guest.output("cat /proc/1/comm") == "systemd"
    assert guest.output("ls /sys/class/net") == "lo"


def test_the_first_request_starts_the_service(guest, user):
    assert guest.output("systemctl is-enabled dftracerd.socket") == "enabled"
    guest.call("systemctl stop dftracerd.service")
    assert guest.service_property("ActiveState") == "inactive"
    record_one_batch(user)
    assert guest.service_property("ActiveState") == "active"
    guest.wait_for_journal('"ready on systemd\'s socket".*"portable programs"')


def test_a_user_attaches_to_a_running_program_and_stops(guest, user):
    guest.call("systemctl start dftracerd")
    worker, recording = record_one_batch(user)
    (trace,) = user.traces()
    events = [(e["name"], e["path"], e["args"]["offset"], e["args"]["ret"]) for e in trace.events]
    assert events == [("write", worker.path, BATCH + 100 * i, 100) for i in range(10)]
    listing = guest.output(f"cd {user.folder}/out; stat -c '%n %U %G %a' *")
    assert listing == f"t-worker-{worker.pid}.pfw.gz user1 user1 644"
    for step in ("start", "stop"):
        guest.wait_for_journal(
            f'"{step}: recording {recording}, uid 1000, target pid {worker.pid}, '
            f'output {user.folder}/out/t"'
        )


def test_another_users_process_is_refused_and_logged(guest, user, other):
    worker = other.worker()
    assert "permission denied" in user.start(f"--pid {worker.pid}", status=1).stderr
    guest.wait_for_journal(f'"refused: uid 1000, request start, target pid {worker.pid}, "')


def test_root_traces_a_user_into_that_users_private_folder(user, root):
    worker = user.worker()
    started = root.call(f"dftracer-ctl start --pid {worker.pid} -o {user.folder}/out/t")
    worker.write()
    root.stop(started)
    assert user.written() == {worker.key: BATCH}


@pytest.mark.parametrize("place", ["/tmp", "/dev/shm", "/srv"])
def test_the_hardening_hides_no_folder(make_user, place):
    record_one_batch(make_user("user1", place))


def test_the_hardening_hides_no_file_system_mounted_later(guest, make_user):
    guest.call(f"systemctl start dftracerd; mkdir /scratch; mount {SPARE_DISK} /scratch")
    record_one_batch(make_user("user1", "/scratch"))
    # Nor does the service keep it busy.
    guest.wait_for("umount /scratch")


def test_the_output_may_be_on_an_automount_that_has_not_fired(guest, user):
    guest.call(f"""
        systemctl start dftracerd
        cd /run/systemd/system
        printf '[Mount]\\nWhat={user.folder}\\nWhere=/project\\nOptions=bind\\n' >project.mount
        printf '[Automount]\\nWhere=/project\\n' >project.automount
        systemctl start project.automount
    """)
    worker = user.worker()
    started = user.start(f"--pid {worker.pid}", output="/project/out")
    worker.write()
    user.stop(started)
    assert user.written() == {worker.key: BATCH}
    guest.call("systemctl stop project.automount project.mount")


def test_a_job_with_a_tmp_of_its_own_gets_its_trace_there(guest, user):
    job = (
        "dftracer-ctl run -o /tmp/job/t -- dd if=/dev/zero of=/tmp/in-job bs=100 count=3; "
        f"cp -r /tmp/job {user.folder}/out"
    )
    guest.call(f"systemd-run -p Type=oneshot --uid user1 -p PrivateTmp=yes bash -ec '{job}'")
    assert [(path, size) for (_, path), size in user.written().items()] == [("/tmp/in-job", 300)]
    guest.call("[[ ! -e /tmp/job ]]")


@pytest.mark.parametrize(
    "launcher",
    ["dftracer-ctl run -o out/t -d data --", "env DFTRACER_ENABLE=1 DFTRACER_LOG_FILE=out/t"],
)
def test_a_c_program_has_its_regions_recorded(user, launcher):
    user.call(f"{launcher} {PAYLOAD}/regions data")
    (trace,) = user.traces()
    regions = [(region["name"], region["args"].get("step")) for region in trace.regions]
    assert regions == [*(("checkpoint", step) for step in range(3)), ("simulation", None)]
    files = [f"{user.folder}/data/checkpoint-{step}.txt" for step in range(3)]
    assert user.written() == {(trace.pid, file): len("step 0\n") for file in files}


def test_attaching_finds_the_regions_of_a_running_program(user):
    worker = user.worker(program="worker-regions")
    started = user.start(f"--pid {worker.pid}")
    worker.write()
    worker.finish()
    user.guest.wait_for_journal(f'"stop: recording {started.stdout}, "[^:]*"pid {worker.pid}"')
    assert [region["name"] for region in user.traces()[0].regions] == ["batch"]


def test_the_preload_library_is_found_by_its_name(user):
    variables = "DFTRACER_ENABLE=1 DFTRACER_LOG_FILE=out/t LD_PRELOAD=libdftracer_preload.so"
    user.call(f"env {variables} dd if=/dev/zero of=data/file bs=100 count=3")
    assert list(user.written().values()) == [300]


@pytest.mark.parametrize(
    ("blow", "orderly"),
    [
        ("systemctl restart dftracerd", True),
        (f"dpkg --install {PAYLOAD}/*.deb", True),
        ("systemctl kill --kill-whom=main --signal=KILL dftracerd", False),
    ],
    ids=["restart", "upgrade", "crash"],
)
def test_losing_the_service_in_mid_recording_harms_no_program_or_trace(guest, user, blow, orderly):
    worker = user.worker(mode="steady", program="worker-regions")
    user.start(f"--pid {worker.pid}")
    daemon = guest.service_property("MainPID")
    guest.wait_for(f"zgrep -q '\"batch\"' {user.folder}/out/*")
    guest.call(blow)
    guest.wait_for(f"[[ ! -e /proc/{daemon} ]]")

    again = user.start(f"--pid {worker.pid}", output="again")
    guest.wait_for(f"zgrep -q '\"batch\"' {user.folder}/again/*")
    user.stop(again)
    assert worker.finish() == int(guest.output(f"stat -c %s {worker.path}"))
    for trace in user.traces(complete=orderly) + user.traces("again"):
        offsets = [event["args"]["offset"] for event in trace.named("write")]
        assert offsets == list(range(offsets[0], offsets[0] + 100 * len(offsets), 100))
    assert (user.traces(complete=False)[0].end is not None) == orderly


@pytest.mark.soak
def test_the_watchdog_is_fed_and_replaces_a_hung_daemon(guest, user, short_watchdog):
    daemon = guest.service_property("MainPID")
    user.start(f"--pid {user.worker(mode='steady').pid}")
    guest.call("sleep 5")
    assert guest.service_property("MainPID") == daemon
    guest.call(f"kill -STOP {daemon}")
    guest.wait_for(f"[[ ! -e /proc/{daemon} ]] && systemctl -q is-active dftracerd")
    assert guest.service_property("NRestarts") == "1"


def test_the_configuration_is_read_and_a_mistake_in_it_is_named(guest, user, other, reconfigure):
    reconfigure("allow: {users: [user2]}")
    user.start(f"--pid {user.worker().pid}", status=1)
    record_one_batch(other)
    reconfigure("alow: {users: [user2]}", status=1)
    guest.wait_for_journal(f'"{CONFIG}".*"alow.users is not a setting"')
    # A client is told, and does not wait on a socket that nobody will answer.
    assert "went away" in other.call("timeout 100 dftracer-ctl stop --all", status=1).stderr


def test_the_daemon_is_confined(guest):
    guest.call("systemctl start dftracerd; systemd-analyze verify --man=no dftracerd.service")
    daemon = guest.service_property("MainPID")
    status = dict(re.findall(r"(\w+):\t(.*)", guest.output(f"cat /proc/{daemon}/status")))
    assert int(status["CapEff"], 16) == sum(1 << bit for bit in (1, 5, 6, 7, 18, 19, 21))
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert guest.output(f"ls -A /proc/{daemon}/root/home") == ""
    assert "Read-only" in guest.call(f"touch /proc/{daemon}/root/etc/x", status=1).stderr


def test_a_file_system_may_open_a_connection_in_the_services_cgroup(guest):
    """BeeGFS does, from the kernel, in whichever process needs one."""
    code = "import socket as s; t = s.create_server(('127.0.0.1', 0)); "
    code += "s.create_connection(t.getsockname(), 30); print(t.accept()[1][0])"
    guest.call("systemctl start dftracerd")
    join = f"echo $BASHPID >/sys/fs/cgroup{guest.service_property('ControlGroup')}/cgroup.procs"
    assert guest.output(f'({join}; exec python3 -IS -c "{code}")') == "127.0.0.1"


def test_purging_the_package_ends_recordings_and_leaves_nothing(guest, user):
    worker = user.worker()
    user.start(f"--pid {worker.pid}")
    worker.write()
    guest.call("dpkg --purge dftracerd")
    try:
        assert user.written() == {worker.key: BATCH}
        assert guest.output("find /etc /usr /var/lib -name '*dftracer*'") == ""
        assert guest.output("systemctl list-units --no-legend --state=active 'dftracer*'") == ""
    finally:
        guest.call(f"dpkg --install {PAYLOAD}/*.deb")
