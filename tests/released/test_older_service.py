"""Today's programs and libraries, against the release's own service."""

import json
import re
import sys

import pytest
from support.tracer import BUILD, CTL, ROOT, Service, Tracer

from .recordings import FLAGS, RELEASED_CTL, RELEASED_DAEMON, assert_as_released, record
from .test_clients import ENABLED, SCRIPT

JOB = BUILD / "tests/released/job"
OLDER = "the running dftracerd is older than this"

pytestmark = pytest.mark.usefixtures("own_network")


def needs_the_release(test):
    lacks_daemon = not RELEASED_DAEMON.exists()
    reason = "its daemon builds only on Debian 12"
    return pytest.mark.soak(pytest.mark.skipif(lacks_daemon, reason=reason)(test))


@pytest.fixture(scope="module")
def old_service():
    with Service(daemon=RELEASED_DAEMON) as service:
        yield service


@pytest.fixture
def old(old_service, tmp_path):
    with Tracer(tmp_path, old_service.socket) as tracer:
        yield tracer


def test_every_option_and_layer_since_the_release_has_its_revision():
    listed = (ROOT / "lib/protocol/revisions.c").read_text()
    rows = (ROOT / "lib/options/option_table.h").read_text().split("\nOPTION(")
    sent = [row for row in rows if "FOR_RECORDING" in row and ".field" in row]
    first = {"output", "data_dir", "compress", "layers", "duration", "spool"}
    first |= {"aggregate", "min_duration"}
    for row in sent:
        flag, field = (re.search(rf'\.{key} = ("\S+")', row)[1] for key in ("flag", "field"))
        variable = re.search(r'\.variable = ("\w+")', row)
        entry = f"{flag}, {field}, {variable[1] if variable else 'NULL'})"
        assert (entry in listed) != (field.strip('"') in first), entry
    layers = re.findall(r"(?m)^LAYER\(\w+,\s*(\w+)", (ROOT / "bpf/layer_table.h").read_text())
    added = set(layers) - {"posix", "aio", "io_uring", "faults", "stdio", "regions"}
    assert added == set(re.findall(r'LAYER\(\d+, "(\w+)"', listed)) and len(sent) > len(first)


@needs_the_release
@pytest.mark.parametrize("name", FLAGS)
def test_what_it_has_works(old, name):
    assert_as_released(record(old, CTL, JOB, name), name)


@needs_the_release
def test_start_status_and_stop_work(old):
    job = old.spawn(JOB, 0)
    job.stdout.readline()
    recording = old.start(job.pid)
    print(file=job.stdin)
    job.stdout.readline()
    (listed,) = json.loads(old.ctl("status", "--json").stdout)["recordings"]
    assert str(listed["id"]) == recording and "out/t" in old.ctl("status").stdout
    summary = old.ctl("stop", recording).stderr
    assert f"{len(old.trace().events)} recorded, 0 lost" in summary
    assert len(old.trace().named("pread")) == 8 and old.trace().named("epoch")


@needs_the_release
def test_the_python_package_works(old):
    env = {"PYTHONPATH": str(BUILD / "python/site"), **ENABLED}
    assert old.call(sys.executable, "-S", "-c", SCRIPT, env=env).stderr == ""
    names = ["write", "save", "compute"]
    assert [event["name"] for event in old.trace().named(*names)] == names


@needs_the_release
@pytest.mark.parametrize(
    ("line", "variables", "lacks"),
    [
        ("run --keep-last 5s --dump-on end touch ran", {}, "--keep-last, --dump-on"),
        ("run --summary touch ran", {}, "--summary"),
        ("run --aggregate 1s --sum-regions touch ran", {}, "--sum-regions"),
        ("run --layers stdio,MPI touch ran", {}, "the mpi layer"),
        ("run touch ran", {"DFTRACER_KEEP_LAST": "5s"}, "DFTRACER_KEEP_LAST"),
        ("run touch ran", {"DFTRACER_LAYERS": "faults, waits"}, "the waits layer"),
        ("start --pid PID --summary", {}, "--summary"),
        ("why touch ran", {}, "the command why, the waits layer, the stacks layer"),
        ("why --pid PID", {}, "the command why, the waits layer, the stacks layer"),
        ("stacks --pid PID", {}, "the command stacks"),
        ("dump --all", {}, "the command dump"),
    ],
)
def test_what_it_lacks_is_named_and_nothing_starts(old, line, variables, lacks):
    words = line.replace("PID", str(old.spawn("cat").pid)).split()
    (refusal,) = old.ctl(*words, env=variables, status=1).stderr.splitlines()
    assert f"{OLDER} dftracer-ctl, and lacks {lacks};" in refusal
    assert [path.name for path in old.folder.iterdir()] == ["data"]


@needs_the_release
def test_its_private_daemon_is_asked_too(lone_tracer):
    env = {"DFTRACER_DAEMON": str(RELEASED_DAEMON)}
    assert (
        "lacks --summary;" in lone_tracer.ctl("run", "--summary", "true", env=env, status=1).stderr
    )


@needs_the_release
def test_a_setting_that_is_off_needs_nothing(old):
    record(old, CTL, JOB, "calls.pfw", env={"DFTRACER_KEEP_LAST": "off", "DFTRACER_DUMP_ON": ""})


@needs_the_release
def test_a_program_runs_on_and_is_told(old):
    said = old.call(JOB, env={**ENABLED, "DFTRACER_KEEP_LAST": "5s"}).stderr
    assert (
        said == f"dftracer: tracing all the same: {OLDER} library, and lacks DFTRACER_KEEP_LAST\n"
    )
    assert len(old.trace().named("pread")) == 8
    said = old.call(JOB, env={**ENABLED, "DFTRACER_LAYERS": "waits"}).stderr
    assert said == f"dftracer: not tracing: {OLDER} library, and lacks the waits layer\n"


@needs_the_release
def test_a_key_of_a_settings_file_is_named_by_the_service(old):
    (old.folder / "settings.yaml").write_text("features: {keep_last: 5s}")
    said = old.run("true", env={"DFTRACER_CONFIGURATION": "settings.yaml"}).stderr
    assert "features.keep_last is not a setting, and was ignored" in said


@needs_the_release
def test_doctor_lists_all_that_it_lacks(old, tracer):
    report = " ".join(old.ctl("doctor").stdout.split())
    assert "older than this dftracer-ctl: it lacks the command stacks" in report
    assert "the hdf5 layer" in report and report.endswith("You can trace on this node.")
    assert "older" not in tracer.ctl("doctor").stdout


@needs_the_release
def test_its_ctl_is_told_which_layer_it_cannot_load(tracer):
    flags = ("-o", "out/t", "--layers", "stdio,mpi")
    said = tracer.call(RELEASED_CTL, "run", *flags, "--", "true").stderr
    assert said.count("is older than the service") == 1 and "the mpi layer" in said
    assert "older" not in tracer.run("true", flags=flags).stderr
