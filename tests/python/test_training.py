"""The example's training job, with every sample's read under the right worker."""

import pytest
from support.tracer import ROOT
from support.traces import contains

EXAMPLE = ROOT / "docs/examples/train_cnn.py"
SAMPLES, BATCH, WORKERS = 24, 4, 2


@pytest.mark.parametrize(
    "method", ["fork", "spawn", pytest.param("forkserver", marks=pytest.mark.soak)]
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
