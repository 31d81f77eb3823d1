import json
import random

import pytest
from pfw import Process

MS = 1000


@pytest.fixture
def diff(cli):
    return lambda *folders: json.loads(cli("diff", "--json", *folders).out)


def training(folder, wait=2 * MS, steps=60, jitter=0.2, seed=0, saves=0, region="forward"):
    """Each step reads for `wait` and computes for 20 ms. Every tenth also writes for `saves`."""
    chance, process, now = random.Random(seed), Process(app="train.py"), 500 * MS
    for step in range(steps):
        waited, work = (int(t * chance.uniform(1 - jitter, 1 + jitter)) for t in (wait, 20 * MS))
        saved = saves * (step % 10 == 9)
        process.add("fetch.iter", "dataloader", now, waited + 2, count=step)
        process.io("read", f"/data/{step}", now + 1, waited, ret=1 << 20, mount="/data")
        now += waited + 2
        process.add("fetch.block", "dataloader", now, work + saved, count=step)
        process.add(region, "compute", now, work)
        if saved:
            process.io("write", "/data/ckpt", now + work, saved, ret=1 << 24, mount="/data")
        now += work + saved
    folder.mkdir()
    return process.save(folder)


def copier(folder, latency, reads=200, whole=True, seed=0, idle=0):
    chance, process, now = random.Random(seed), Process(), idle
    if whole:
        process.add("execve", "POSIX", 0, 1, ret=0)
    for n in range(reads):
        taken = int(latency * chance.uniform(0.8, 1.2))
        process.io("read", "/data/a", now, taken, ret=1 << 16, offset=n << 16)
        now += taken + MS
    if whole:
        process.add("exit", "POSIX", now, 0, status=0)
    folder.mkdir()
    return process.save(folder)


def changed(found):
    sure = (c for c in found["changes"] if c["result"] in ("faster", "slower"))
    return {(c["part"], c["name"]): c["result"] for c in sure}


def test_it_says_per_step_what_changed_and_by_how_much(tmp_path, diff, cli):
    slow = training(tmp_path / "a", wait=30 * MS)
    fast = training(tmp_path / "b", steps=200, seed=1)
    found = diff(slow, fast)
    assert (found["verdict"], found["unit"]) == ("faster", "step")
    assert (found["before"]["steps"], found["after"]["steps"]) == (58, 198)
    assert abs(found["whole"]["change_s"] + 0.028) < found["whole"]["margin_s"] < 0.004
    assert changed(found) == dict.fromkeys(
        [
            ("path", "read"),
            ("calls", "read"),
            ("mounts", "/data"),
            ("regions", "dataloader/fetch.iter"),
        ],
        "faster",
    )
    (read,) = (c for c in found["changes"] if (c["part"], c["name"]) == ("calls", "read"))
    assert read["calls_before"] == read["calls_after"] == pytest.approx(1)
    assert read["bytes_after"] == pytest.approx(1 << 20)
    assert cli("diff", fast, slow).out.startswith("Slower: a step took 21.8 ms before and 51.4 ms")


@pytest.mark.parametrize(("steps", "verdict"), [(40, "unknown"), (80, "same")])
def test_runs_of_the_same_job_do_not_differ(tmp_path, diff, steps, verdict):
    """Three saves are too few to show that nothing changed."""
    found = diff(*(training(tmp_path / str(n), steps=steps, seed=n, saves=90 * MS) for n in (0, 1)))
    assert (found["verdict"], changed(found)) == (verdict, {})


def test_a_save_in_every_tenth_step_counts(tmp_path, diff):
    found = diff(training(tmp_path / "a"), training(tmp_path / "b", steps=200, saves=100 * MS))
    assert found["verdict"] == changed(found)["calls", "write"] == "slower"
    assert found["whole"]["change_s"] == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"steps": 6}, "only 4 steps"), ({"steps": 8, "jitter": 0.99}, "vary too much")],
)
def test_it_says_when_there_is_too_little_to_tell(tmp_path, diff, options, reason):
    found = diff(training(tmp_path / "a"), training(tmp_path / "b", wait=9 * MS, **options))
    assert found["verdict"] == "unknown"
    assert found["headline"].startswith("Too little to tell") and reason in found["headline"]


def test_whole_runs_without_steps_are_compared_by_their_length(tmp_path, diff):
    before = copier(tmp_path / "a", 2 * MS)
    found = diff(before, copier(tmp_path / "b", 6 * MS, seed=1))
    assert (found["verdict"], found["unit"]) == ("slower", "run")
    assert changed(found)["calls", "read"] == "slower"
    assert found["whole"]["change_s"] == pytest.approx(0.8, rel=0.05)
    assert diff(before, copier(tmp_path / "c", 2 * MS, seed=2))["verdict"] == "same"
    # One long pause may be chance.
    assert diff(before, copier(tmp_path / "d", 2 * MS, idle=900 * MS))["verdict"] == "unknown"


def test_the_length_of_a_recording_is_not_that_of_the_job(tmp_path, diff):
    short = copier(tmp_path / "a", 2 * MS, whole=False)
    found = diff(short, copier(tmp_path / "b", 2 * MS, reads=900, whole=False, seed=1))
    assert (found["verdict"], found["unit"]) == ("same", "MiB")
    found = diff(short, copier(tmp_path / "c", 5 * MS, reads=100, whole=False))
    assert found["verdict"] == "slower"
    assert found["whole"]["after_s"] == pytest.approx(16 * 0.006, rel=0.05)


def test_bad_input_loss_and_names(tmp_path, diff, cli):
    before = training(tmp_path / "a")
    assert "nowhere" in cli("diff", before, tmp_path / "nowhere", status=1).err
    cli("diff", before, status=2)
    found = diff(before, Process().end(lost=3).save(tmp_path))
    assert (found["verdict"], found["unit"]) == ("unknown", None)
    assert "3 events were lost" in found["after"]["problems"][0]
    text = cli("diff", before, training(tmp_path / "b", region="\x1b[2J")).out
    assert "\x1b" not in text and "compute/\\x1b[2J" in text
