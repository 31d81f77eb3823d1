"""Programs in a squashfs image, under an overlay, in the ways in which Apptainer runs them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.holdings import holdings, wait_for_holdings
from support.processes import children_of
from support.tracer import BUILD, VARIANTS
from support.traces import load_traces
from support.users import ALICE, BOB, become

NAMESPACES = ("unshare", "--mount", "--pid", "--fork", "--kill-child")
FLAGS = ("-o", "out/t", "-d", "/data", "-d", "/opt", "-d", "/images")
JOB = """cat /opt/model /images/model | cat >/opt/scratch/copy
    puppet begin step write result end; true"""

# Apptainer's starter-suid: it becomes root, and what it starts goes back to being the user.
STARTER = """
#include <unistd.h>
int main(int argc, char **argv) { return setuid(0) || execvp(argv[1], argv + 1); }
"""


@pytest.fixture(scope="module")
def image(scratch, programs):
    tree = scratch / "tree"
    for name in "bin", "data", "images", "old", "opt/scratch", "proc":
        (tree / name).mkdir(parents=True)
    (tree / "opt/model").write_text("weights")
    (tree / "opt/scratch").chmod(0o777)
    tools = [*map(shutil.which, ("sh", "cat", "setpriv")), BUILD / "tests/regions/puppet"]
    for tool in tools:
        shutil.copy(tool, tree / "bin")
    for library in set(re.findall(r"\s(/\S+) \(", subprocess.getoutput(f"ldd {tree}/bin/*"))):
        place = tree / ("lib" if "dftracer" in library else Path(library).parent.relative_to("/"))
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, place)
    command = ["mksquashfs", tree, scratch / "image", "-quiet", "-no-progress"]
    subprocess.run([*command, "-force-uid", str(ALICE), "-force-gid", str(ALICE)], check=True)
    shutil.copy(Path(__file__).parent / "programs/contain.sh", programs)
    subprocess.run(
        ["cc", "-xc", "-", "-o", programs / "starter"], input=STARTER.encode(), check=True
    )
    (programs / "starter").chmod(0o4755)
    return scratch / "image"


@pytest.fixture
def container(image, folder, programs, stack):
    """Gives the command that runs a script in a container."""

    def command(user, mode, script):
        mounted, session = folder / "mounted", folder / "session"
        mounted.mkdir()
        session.mkdir()
        mount = ("squashfuse", "-oallow_other") if mode == "rootless" else ("mount", "-oloop,ro")
        subprocess.run([*mount, image, mounted], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", mounted], check=True)
        contain = (programs / "contain.sh", mounted, user.data, session)
        launcher = {
            "root": (*NAMESPACES, *contain),
            "setuid": (programs / "starter", *NAMESPACES, *contain, *become(user.uid)),
            "rootless": (*NAMESPACES, "--user", "--map-root-user", *contain),
        }[mode]
        return (*launcher, "sh", "-c", script)

    return command


def transfers(traces):
    return sorted(
        (trace.app, event["name"], event["path"], event["args"]["ret"])
        for trace in traces
        for event in trace.named("read", "write")
        if event["args"]["ret"]
    )


def mounts(traces):
    return {
        trace.files[record["args"]["name"]]: (record["args"]["value"], record["args"]["fstype"])
        for trace in traces
        for record in trace.records
        if record["name"] == "FM"
    }


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("mode", ["root", "setuid", "rootless"])
def test_paths_pids_and_regions(serve, user, container, mode, variant):
    service = serve(variant=variant)
    owner, before = user(service, 0 if mode == "root" else ALICE), holdings(service)
    # The image has no socket, so the library sees only the service's beacon.
    owner.enter("nsenter", f"--net=/proc/{service.process.pid}/ns/net")
    result = owner.run(*container(owner, mode, JOB), flags=FLAGS)
    assert "dftracer:" not in result.stderr

    traces = owner.traces()
    size = (owner.data / "result").stat().st_size
    assert [each for each in transfers(traces) if each[2] != "/opt/scratch/copy"] == [
        ("cat", "read", "/images/model", 7),
        ("cat", "read", "/opt/model", 7),
        ("puppet", "write", "/data/result", size),
    ]
    assert sum(each[3] for each in transfers(traces) if each[2] == "/opt/scratch/copy") == 14
    assert mounts(traces).items() >= {
        ("/opt/model", ("/", "overlay")),
        ("/opt/scratch/copy", ("/", "overlay")),
        ("/images/model", ("/images", "fuse" if mode == "rootless" else "squashfs")),
        ("/data/result", ("/data", "tmpfs")),
    }
    (puppet,) = (trace for trace in traces if trace.app == "puppet")
    assert [region["name"] for region in puppet.regions] == ["step"]
    assert 1 < puppet.start["args"]["ns_pid"] < 20 < puppet.start["args"]["host_pid"] == puppet.pid
    assert not any(trace.lost for trace in traces)
    wait_for_holdings(service, before)


@pytest.mark.parametrize("mode", ["setuid", "rootless"])
def test_attaching_to_a_running_container(serve, user, container, mode):
    service = serve("probe_user_mounts: yes")
    alice = user(service)
    job = alice.spawn(*container(alice, mode, "puppet pause begin step write result end; true"))
    inner = int(job.stdout.readline().split()[1])
    outer = job.pid
    while children := children_of(outer):
        (outer,) = children
    recording = alice.start(outer, FLAGS)
    job.communicate("\n")
    alice.ctl("stop", recording)
    trace = alice.trace()
    assert [event["name"] for event in trace.regions] == ["step"]
    assert [event["path"] for event in trace.named("write")] == ["/data/result"]
    pids = trace.start["args"]
    assert (trace.pid, pids["host_pid"], pids["ns_pid"]) == (outer, outer, inner) and inner != outer


def test_a_program_in_a_rootless_container_asks_to_be_traced_through_a_bound_socket(
    alice, container
):
    settings = {
        "DFTRACER_SOCKET": f"/old{alice.socket}",
        "DFTRACER_ENABLE": "1",
        "DFTRACER_LOG_FILE": "/data/out/t",
        "DFTRACER_DATA_DIR": "/data",
    }
    script = "puppet init '' '' begin step write result end; true"
    assert alice.call(*container(alice, "rootless", script), env=settings).stderr == ""
    (trace,) = load_traces(alice.data / "out")
    assert transfers([trace]) == [("puppet", "write", "/data/result", 5)]
    assert [region["name"] for region in trace.regions] == ["step"]
    assert trace.pid == trace.start["args"]["ns_pid"] < 20 < trace.start["args"]["host_pid"]


def test_nothing_is_recorded_between_a_setuid_program_and_the_users_own(
    serve, user, image, programs
):
    service = serve()
    alice, before = user(service), holdings(service)
    back = " ".join(become(ALICE))
    script = f"""echo >data/as-root; {" ".join(become(BOB))} touch data/as-bob
        {back} touch data/as-alice; echo; read line"""
    alice.data.chmod(0o777)
    job = alice.spawn(
        "sh", "-c", 'read line; exec "$@"', "sh", programs / "starter", "sh", "-c", script
    )
    recording = alice.start(job.pid)
    print(file=job.stdin)
    job.stdout.readline()
    assert "setuid or privileged program: 1" in alice.ctl("stop", recording).stderr
    paths = {event["path"] for trace in alice.traces() for event in trace.file_events}
    assert paths == {f"{alice.data}/as-alice"} and len(list(alice.data.iterdir())) == 3
    wait_for_holdings(service, before)
