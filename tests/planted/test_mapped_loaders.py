"""Real loaders on cold files, against truths that owe nothing to the tracer.

The bytes are those that `fincore` finds in the page cache afterwards. The wait is what the job's
own clock loses, against a run with the files in the cache.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.cache import evict
from support.tracer import BUILD, VENVS, wait_until

pytestmark = pytest.mark.soak

JOB = (VENVS / "planted/bin/python", Path(__file__).parent / "jobs/load_mapped.py")
TRIES = 3  # the two runs that give the truth of a wait may differ by chance


@pytest.fixture(params=["disk", "fuse"])
def backing(request, tracer):
    """Where the files of `data` are kept. FUSE's server takes 1 ms for each request."""
    if request.param == "disk":
        yield tracer.data
        return
    (local := tracer.folder / "local").mkdir()
    tracer.spawn(BUILD / "tests/planted/slowfs", local, tracer.data, 0, 1000, 0, 2)
    wait_until(tracer.data.is_mount)
    yield local
    subprocess.run(["umount", "--lazy", tracer.data], check=True)


def measure(tracer, kind, paths, output):
    """What the summary says, the bytes in the cache by file, and the seconds lost."""
    for path in paths:
        evict(path)
    cold = float(
        tracer.run(*JOB, "load", kind, "data", flags=["-o", f"{output}/t", "-d", "data"]).stdout
    )
    cached = tracer.call("fincore", "--bytes", "--noheadings", "--output=RES", *paths).stdout
    warm = float(tracer.call(*JOB, "load", kind, "data").stdout)
    inspect = (VENVS / "inspect/bin/python", "-m", "dftracer_inspect", "summary", "--json", output)
    summary = tracer.call(*inspect, env={"PYTHONPATH": os.fspath(BUILD / "python/site")}).stdout
    return json.loads(summary), dict(zip(map(str, paths), map(int, cached.split()))), cold - warm


@pytest.mark.parametrize("kind", ["safetensors", "arrow", "lmdb"])
def test_bytes_and_waits_are_within_a_tenth_of_the_truth(tracer, backing, kind):
    tracer.call(*JOB, "make", kind, backing)
    paths = [tracer.data / path.name for path in backing.iterdir() if path.name != "lock.mdb"]
    for attempt in range(TRIES):
        summary, cached, lost = measure(tracer, kind, paths, f"out{attempt}")
        mapped = {row["path"]: row["mapped_bytes"] for row in summary["mapped_files"]}
        waited = summary["mapped_wait_s"]
        print(f"{kind}: {sum(mapped.values()):,} of {sum(cached.values()):,} bytes, ", end="")
        print(f"{waited:.3f} of {lost:.3f} s")
        assert mapped == pytest.approx(cached, rel=0.1)
        assert summary["bytes_read"] < summary["mapped_bytes"] / 100 and not summary["problems"]
        if waited == pytest.approx(lost, rel=0.1):
            break
    else:
        pytest.fail("the wait was never within a tenth of the time lost")
    cause = summary["why"]["causes"][0]
    assert cause["kind"] == "read" and "came from storage" in cause["evidence"]
