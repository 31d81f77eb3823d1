"""The steps of real training loops."""

import gzip
import json

import pytest
from support.tracer import ROOT, VENVS, Tracer


@pytest.fixture(scope="module")
def loops(services, tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("loops"), services("auto").socket) as tracer:
        program, flags = ROOT / "tests/inspect/programs/loaders.py", ("-o", "out/t")
        pids = json.loads(tracer.run(VENVS / "torch/bin/python", program, flags=flags).stdout)
        yield {
            name: [
                trace.path
                for trace in tracer.traces()
                if pid in (trace.pid, trace.start["args"]["ppid"])
            ]
            for name, pid in pids.items()
        }


@pytest.mark.parametrize(
    "loop",
    ["loader", "generator", "iterator", "block", "zipped", "zipped_generators", "zipped_iters"],
)
def test_three_epochs_of_four_batches_are_twelve_steps(loops, summary, loop):
    found = summary(*loops[loop])
    assert found["step_count"] == 12
    assert all(step["compute_s"] >= 0.002 for step in found["stalls"])
    # The pauses between epochs are in no step.
    assert sum(found["step_time_s"].values()) <= found["wall_time_s"] - 0.6
    if loop == "zipped_iters":
        numbers = sorted((step["epoch"], step["step"]) for step in found["stalls"])
        assert numbers == [(epoch, step) for epoch in (1, 2, 3) for step in (1, 2, 3, 4)]


def test_a_fetch_that_never_ends_is_no_step(loops, summary, tmp_path):
    changed = 0
    for path in loops["loader"]:
        text = gzip.decompress(path.read_bytes()).decode()
        changed += '"exhausted":1' in text
        text = '"unfinished":1'.join(text.rsplit('"exhausted":1', 1))
        (tmp_path / path.stem).write_text(text)
    assert changed == 1
    assert summary(*tmp_path.glob("*.pfw"))["step_count"] == 12


def test_a_loader_inside_an_epoch_is_not_zipped(loops, summary):
    assert summary(*loops["validated"])["step_count"] == 12


def test_a_loop_that_fetches_ahead_has_all_its_work_in_steps(loops, summary):
    found = summary(*loops["ahead"])
    assert [step["compute_s"] >= 0.01 for step in found["stalls"]] == [True] * 12


def test_a_prefetch_thread_counts_only_what_the_trainer_waited(loops, summary):
    hidden, starved = (summary(*loops[f"prefetch_{how}"]) for how in ("hides", "starves"))
    assert hidden["step_count"] == starved["step_count"] == 6
    assert all(step["compute_s"] >= 0.1 for step in hidden["stalls"])
    assert min(step["wait_s"] for step in hidden["stalls"]) == 0
    assert starved["step_time_s"]["wait"] >= 0.01


def test_a_step_that_saves_is_blamed_on_its_checkpoint(loops, summary):
    found = summary("--all-findings", *loops["saving"])
    blamed = {step["step"]: step["file"] for step in found["stalls"] if step["checkpoint_s"]}
    assert {step: path.rpartition("/")[2] for step, path in blamed.items()} == {
        step: f"state-{step}.pt" for step in (4, 8, 12)
    }
    assert not any("/dev/shm" in (step["file"] or "") for step in found["stalls"])
    assert not any("mappings" in note for note in found["notes"])
    assert [row["data"]["saves"] for row in found["findings"] if row["kind"] == "checkpoints"] == [
        3
    ]
