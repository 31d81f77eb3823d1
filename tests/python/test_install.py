"""The distribution, alone and beside the two that share its import name."""

import zipfile

import pytest
from support.python_jobs import WHEEL, Environment

PROGRAM = """
    from dftracer.python import ai, dft_fn, dftracer
    log = dftracer.initialize_log("trace.pfw", "data", -1)
    @dft_fn("app").log
    def write():
        with ai.compute, open("data", "w") as file:
            file.write("12345")
    write()
    log.finalize()
    print(dft_fn.__module__)
"""


def assert_traces_once(job):
    trace = job.start(PROGRAM, DFTRACER_ENABLE="1")
    assert [each["name"] for each in trace.regions] == ["compute", "write"]
    assert len(trace.io("write", "data")) == 1 and len(trace.paths) == 1
    trace.paths[0].unlink()


def test_the_wheel_is_typed_stable_abi_and_offers_torch():
    assert "-cp39-abi3-" in WHEEL.name
    with zipfile.ZipFile(WHEEL) as wheel:
        names = wheel.namelist()
        metadata = wheel.read(next(name for name in names if name.endswith("/METADATA"))).decode()
    assert {"dftracer/py.typed", "dftracer/python/__init__.pyi"} <= set(names)
    requirements = [line for line in metadata.splitlines() if line.startswith("Requires-Dist")]
    assert ["dynamo" in line for line in requirements if " torch" in line] == [True]


@pytest.mark.parametrize("order", [1, -1], ids=["ours last", "ours first"])
def test_pydftracer_can_come_and_go(new_job, tmp_path, order):
    environment = Environment(tmp_path)
    for package in ["pydftracer>=2.0.2", WHEEL][::order]:
        environment.pip("install", "--no-deps", package, "typing_extensions")
    job = new_job(environment)
    assert_traces_once(job)
    assert (job.stdout, job.stderr) == ("dftracer._regions\n", "")
    environment.pip("uninstall", "--yes", "pydftracer")
    assert_traces_once(job)


@pytest.mark.parametrize("order", [1, -1], ids=["ours last", "ours first"])
def test_native_dftracer_is_reported_and_does_not_trace(new_job, tmp_path, order):
    environment = Environment(tmp_path)
    upstream = ["dftracer==2.2.0", "pydftracer>=2.0.5", "typing_extensions"]
    for packages in [upstream, [WHEEL]][::order]:
        environment.pip("install", "--no-deps", *packages)
    job = new_job(environment)
    assert_traces_once(job)
    (line,) = job.stderr.splitlines()
    assert "pip uninstall dftracer" in line

    # Both have this path, and the last to be installed holds it. DFTracer's takes the I/O itself.
    preload = str(environment.site / "dftracer/lib64/libdftracer_preload.so")
    settings = {"DFTRACER_INIT": "PRELOAD", "DFTRACER_LOG_FILE": "theirs", "LD_PRELOAD": preload}
    job.execute(job.python, job.script(PROGRAM), DFTRACER_ENABLE="1", **settings)
    ours, is_theirs = job.trace("trace.pfw"), order == -1
    assert ("records regions only" in job.stderr) == is_theirs
    assert len(ours.regions) == 2 and not ours.find(cat="POSIX", name="write")
    assert is_theirs or len(job.trace("theirs*").io("write", "data")) == 1
