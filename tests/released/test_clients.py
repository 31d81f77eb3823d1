"""The release's own programs and libraries, against today's daemon and inspect."""

import gzip
import json
import re
import sys

import pytest
from support.tracer import BUILD, CTL, VENVS, Service, Tracer

from .recordings import (
    FIXTURES,
    FLAGS,
    LOST,
    RELEASED,
    RELEASED_CTL,
    RELEASED_DAEMON,
    assert_as_released,
    record,
    record_with_loss,
)

JOB = RELEASED / "job"
PACKAGE = {"PYTHONPATH": str(RELEASED / "build/python/site")}
ENABLED = {"DFTRACER_ENABLE": "1", "DFTRACER_LOG_FILE": "out/t", "DFTRACER_DATA_DIR": "data"}
SETTINGS = """
enable: true
tracer: {log_file: out/t, data_dirs: [data], compression: true}
features: {aggregate: 1h}
"""
SCRIPT = """
import dftracer.python as package
from dftracer.python import ai, dft_fn, dftracer

print(package.__file__)
log = dftracer.initialize_log(None, None, -1)
with ai.compute:
    with dft_fn("app", name="save") as region, open("data/a", "wb") as file:
        region.update(step=3)
        file.write(bytes(100))
log.finalize()
"""

pytestmark = [pytest.mark.soak, pytest.mark.usefixtures("own_network")]


@pytest.fixture(params=["tracer", "lone_tracer"])
def any_tracer(request):
    """With today's service, and with today's private daemon."""
    return request.getfixturevalue(request.param)


def assert_within(old, new, place="top"):
    """`new` may have more keys."""
    if isinstance(old, dict):
        for key in old:
            assert_within(old[key], new[key], f"{place}.{key}")
    elif isinstance(old, list):
        assert len(old) == len(new), place
        for index, pair in enumerate(zip(old, new)):
            assert_within(*pair, f"{place}[{index}]")
    else:
        assert old == new, place


@pytest.mark.parametrize("name", FLAGS)
def test_its_ctl_runs_a_job(any_tracer, name):
    assert_as_released(record(any_tracer, RELEASED_CTL, JOB, name), name)


def test_its_ctl_starts_watches_and_stops_a_recording(tracer):
    job = tracer.spawn(JOB, 0)
    job.stdout.readline()
    start = ("start", "--pid", job.pid, "-o", "out/t", "-d", "data")
    recording = tracer.call(RELEASED_CTL, *start).stdout.strip()
    print(file=job.stdin)
    job.stdout.readline()
    (listed,) = json.loads(tracer.call(RELEASED_CTL, "status", "--json").stdout)["recordings"]
    assert str(listed["id"]) == recording
    assert "out/t" in tracer.call(RELEASED_CTL, "status").stdout
    summary = tracer.call(RELEASED_CTL, "stop", recording).stderr
    trace = tracer.trace()
    assert f"{len(trace.events)} recorded, 0 lost" in summary
    assert len(trace.named("pread")) == 8 and trace.named("epoch")


def test_its_ctl_reports_a_loss(tmp_path):
    with Service(config="ring_size: 64K") as service, Tracer(tmp_path, service.socket) as tracer:
        assert record_with_loss(tracer, service, RELEASED_CTL, JOB).lost > 0


def test_its_library_reads_a_settings_file_and_asks_to_be_traced(any_tracer):
    (any_tracer.folder / "settings.yaml").write_text(SETTINGS)
    done = any_tracer.call(JOB, env={"DFTRACER_CONFIGURATION": "settings.yaml"})
    trace = any_tracer.trace()
    assert [event["name"] for event in trace.events if event["cat"] == "C_APP"] == [
        "write_samples",
        "read_samples",
        "epoch",
    ]
    assert sum(line["args"]["dft_cnt"] for line in trace.sums if line["name"] == "pread") == 8
    assert done.stderr == ""


@pytest.mark.parametrize("library", [RELEASED / "build/lib", BUILD / "lib"], ids=["its", "today's"])
def test_a_program_compiled_against_its_header_runs_under_todays_ctl(tracer, library):
    env = {"LD_LIBRARY_PATH": str(library)}
    assert f"{library}/libdftracer.so.1" in tracer.call("ldd", JOB, env=env).stdout
    assert_as_released(record(tracer, CTL, JOB, "layers.pfw.gz", env=env), "layers.pfw.gz")


def test_its_python_package(any_tracer):
    done = any_tracer.call(sys.executable, "-S", "-c", SCRIPT, env={**PACKAGE, **ENABLED})
    assert done.stdout.startswith(str(RELEASED)) and done.stderr == ""
    trace = any_tracer.trace()
    assert [event["name"] for event in trace.named("write", "save", "compute")] == [
        "write",
        "save",
        "compute",
    ]
    assert int(trace.named("save")[0]["args"]["step"]) == 3


def assert_both_inspects_agree(inspect, path, folder):
    """Today's lists a renamed file under its last name, so the copy does not give that name."""
    released = (VENVS / "inspect/bin/python", "-m", "dftracer_inspect")
    opener, copy = gzip.open if path.suffix == ".gz" else open, folder / path.name
    with opener(path, "rt") as source, opener(copy, "wt") as target:
        target.write(re.sub(r',"newpath_hash":"\w+"', "", source.read()))
    assert_within(inspect(copy, released, env=PACKAGE), inspect(copy))
    assert any(row["path"].endswith("/log") for row in inspect(path)["files"])


@pytest.mark.parametrize("name", [*FLAGS, LOST])
def test_todays_inspect_gives_the_figures_that_its_own_gave(inspect, name, tmp_path):
    assert_both_inspects_agree(inspect, FIXTURES / name, tmp_path)


def test_its_inspect_reads_todays_trace(tracer, inspect):
    assert_both_inspects_agree(
        inspect, record(tracer, CTL, JOB, "layers.pfw.gz").path, tracer.folder
    )


@pytest.mark.skipif(not RELEASED_DAEMON.exists(), reason="its daemon builds only on Debian 12")
@pytest.mark.parametrize("name", FLAGS)
def test_the_fixtures_are_what_its_daemon_writes(tmp_path, name):
    with Service(daemon=RELEASED_DAEMON) as service, Tracer(tmp_path, service.socket) as tracer:
        assert_as_released(record(tracer, RELEASED_CTL, JOB, name), name)
