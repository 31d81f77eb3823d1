"""The example's training job, with every sample's read under the right worker."""

import shlex
import shutil
import sys
import sysconfig

import pytest
from support.processes import private_daemons
from support.tracer import DAEMON, ROOT, wait_until
from support.traces import Recording, contains

EXAMPLE = ROOT / "docs/examples/train_cnn.py"
SAMPLES, BATCH, WORKERS = 24, 4, 2


@pytest.mark.parametrize(
    "method",
    ["fork", *(pytest.param(way, marks=pytest.mark.soak) for way in ("spawn", "forkserver"))],
)
def test_steps_operators_workers_and_reads_share_a_timeline(job, method):
    epochs = 2 if method == "fork" else 1
    sizes = f"--samples {SAMPLES} --batch-size {BATCH} --workers {WORKERS} --epochs {epochs}"
    mode = "operators" if method == "fork" else "steps"
    trace = job.run(EXAMPLE, "data", *sizes.split(), "--start-method", method, "--trace", mode)
    main = trace.one(name="ai_root")["pid"]

    for epoch in range(epochs):
        fetches = trace.find(name="fetch.iter", epoch=epoch + 1)
        workers = {}
        for index in range(SAMPLES):
            reads = sorted(trace.io("read", f"{index:05}.sample"), key=lambda each: each["ts"])
            assert [each["ret"] for each in reads] == [3073] * epochs
            read = reads[epoch]
            region = trace.one(name="Samples.read", image_idx=index, pid=read["pid"])
            assert contains(region, read) and region["image_size"] == 3073
            assert sum(contains(item, region) for item in trace.find(name="item")) == 1
            # A loader deals its batches to its workers in turn.
            assert workers.setdefault(index // BATCH % WORKERS, read["pid"]) == read["pid"]
            fetch = fetches[index // BATCH]
            assert read["ts"] < fetch["ts"] + fetch["dur"]
        assert len({main, *workers.values()}) == WORKERS + 1

    steps = trace.find(name="compute", pid=main)
    assert len(steps) == epochs * SAMPLES // BATCH
    for step in steps if mode == "operators" else []:
        for phase in ("forward", "backward"):
            position = {"epoch": step["epoch"], "step": step["step"]}
            region = trace.one(cat="compute", name=phase, **position)
            operators = trace.find(cat="dynamo", phase=phase, **position)
            assert len(operators) > 10 and all(contains(region, each) for each in operators)


def test_a_killed_worker_keeps_what_it_did(job):
    trace = job.start(
        """
        import os, pathlib, torch
        from dftracer.python import dft_fn, dftracer
        log = dftracer.initialize_log("main.pfw", "data")
        pathlib.Path("data").write_bytes(b"1234")
        @dft_fn("reader").log
        def read(image_idx):
            if image_idx == 3:
                os.kill(os.getpid(), 9)
            return pathlib.Path("data").read_bytes()
        try:
            list(torch.utils.data.DataLoader(range(9), None, num_workers=1, collate_fn=read))
        except RuntimeError as error:
            print(error)
        log.finalize()
        """,
        DFTRACER_ENABLE="1",
    )
    assert "worker" in job.stdout
    regions, reads = trace.find(cat="reader"), trace.io("read", "data")
    ends = [(each["image_idx"], "unfinished" in each) for each in regions]
    assert ends == [(0, False), (1, False), (2, False), (3, True)]
    assert len(reads) == 3 and all(map(contains, regions, reads))
    assert trace.one(name="exit", signal=9)["pid"] == reads[0]["pid"]


def test_an_ordinary_user_with_no_service_gets_regions_operators_and_markers(job, folder):
    folder.chmod(0o777)
    job.folder = folder
    script = job.script("""
        import os, sys, torch
        assert "dftracer._native" not in sys.modules
        torch.profiler.itt.range_push("epoch")
        from dftracer.python import Dynamo, dft_fn
        read = dft_fn("reader").log(lambda image_idx: torch.ones(2), "read")
        model = Dynamo().compile(lambda x: x.sin(), autograd=False)
        for batch in torch.utils.data.DataLoader(range(2), None, num_workers=1, collate_fn=read):
            model(batch)
        torch.profiler.itt.range_pop()
    """)
    # These may lie in root's home, so the job sees them in `folder`, in a namespace of its own.
    places = {
        "python": sys.base_prefix,
        "package/lib": job.python.parents[1] / "lib",
        "libraries": sysconfig.get_path("purelib"),
    }
    mounts = [f"mount -m -o bind,ro {shlex.quote(str(at))} {name}" for name, at in places.items()]
    python = f"{folder}/python/bin/{job.python.resolve().name}"
    start = f"exec setpriv --reuid=65534 --regid=65534 --clear-groups {python} {script}"
    job.execute(
        *("unshare", "--mount", "sh", "-ec", "\n".join([*mounts, start])),
        LD_LIBRARY_PATH=f"{folder}/python/lib",
        PYTHONHOME=f"{folder}/python",
        PYTHONUSERBASE=f"{folder}/package",
        PYTHONPATH=f"{folder}/libraries",
        DFTRACER_ENABLE="1",
        DFTRACER_DAEMON=shutil.copy(DAEMON, folder),
        DFTRACER_SOCKET=f"{folder}/none",
        DFTRACER_LOG_FILE=f"{folder}/trace",
        TMPDIR=str(folder),
        TORCHINDUCTOR_CACHE_DIR=str(folder),
    )
    assert job.stderr.count("only regions are recorded") == 1
    wait_until(lambda: not private_daemons(folder / "none"))
    trace = Recording(folder.glob("*.pfw.gz"))
    epoch, reads = trace.one(cat="itt", name="epoch"), trace.find(name="read")
    assert [(e["image_idx"], e["pid"] != epoch["pid"]) for e in reads] == [(0, True), (1, True)]
    inside = trace.find(cat="dynamo", name="sin") + trace.find(cat="record_function", loader=1)
    assert [contains(epoch, each) for each in inside] == [True] * 5
    assert {path.stat().st_uid for path in trace.paths} == {65534}
