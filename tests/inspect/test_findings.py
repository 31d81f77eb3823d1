"""Findings, from recordings of real programs."""

import fcntl
import json
import sys
from pathlib import Path

import pytest
from support.tracer import ROOT, VENVS, Tracer, wait_until

PROGRAMS = ROOT / "tests/inspect/programs"


@pytest.fixture(scope="module")
def habits(services, tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("habits"), services("auto").socket) as tracer:
        flags = ("-o", "out/t", "-d", "data", "-d", "/dev/shm", "--layers", "faults")
        printed = tracer.run(VENVS / "core/bin/python", PROGRAMS / "habits.py", flags=flags).stdout
        yield {
            name: next(tracer.out.glob(f"*-{pid}.pfw.gz"))
            for name, pid in json.loads(printed).items()
        }


@pytest.fixture
def findings(summary):
    return lambda *paths: {
        row["kind"]: row for row in summary("--all-findings", *paths)["findings"]
    }


@pytest.mark.parametrize(
    "habit, kind, evidence, remedy",
    [
        ("syncs", "sync_storm", "20 syncs", "Sync once"),
        ("commits", "sync_storm", "syncs took", "one transaction"),
        ("scans", "rereads", "times over", "cache_size"),
        ("chunks", "rereads", "rows.h5 was read 20.0 times over", "Rechunk"),
        ("small_writes", "small_writes", "2,000 of 2,000 writes", "do not flush"),
        ("random_writes", "random_writes", "data/scattered", "in order"),
        ("maps", "page_faults", "data/large", "MADV_WILLNEED"),
        ("saves", "checkpoints", "data/checkpoint-*/model.safetensors: 2 MiB", "less often"),
    ],
)
def test_a_habit_gets_advice_that_fits_it(habits, findings, habit, kind, evidence, remedy):
    found = findings(habits[habit])[kind]
    assert evidence in found["evidence"] and remedy in found["remedy"]


def test_tails_are_no_small_reads_and_files_are_grouped(habits, summary):
    found = summary("--all-findings", habits["tails"])
    assert "small_reads" not in [row["kind"] for row in found["findings"]]
    (group,) = (row for row in found["file_groups"] if row["bytes_read"])
    assert group["pattern"].endswith("/data/set/class*/img_*.jpg")
    assert (group["file_count"], group["bytes_read"]) == (120, 120 * 65636)


def test_output_is_no_checkpoint(habits, findings):
    assert "checkpoints" not in findings(habits["converts"])


def test_a_finding_costs_its_own_calls_and_small_ones_are_hidden(habits, summary, sql):
    every = summary("--all-findings", habits["locked"])
    found = {row["kind"]: row for row in every["findings"]}
    query = """SELECT sum(dur) FILTER (name = 'flock') / 1e6,
        sum(dur) FILTER (name IN ('stat', 'open') AND file NOT LIKE '/dev/shm%') / 1e6
        FROM events"""
    costs = found["lock_waits"]["cost_s"], found["metadata_storm"]["cost_s"]
    assert costs == pytest.approx(sql(query, habits["locked"])[0])
    assert found["metadata_storm"]["data"]["folder"].endswith("data/set/classa")
    assert [(row["apart"], row["calls"]) for row in every["set_apart"]] == [("shared_memory", 200)]
    shown = summary(habits["locked"])
    assert shown["findings"] == [row for row in every["findings"] if row["share"] >= 0.02]
    assert shown["minor_findings"] == len(found) - len(shown["findings"])


def test_renames_lead_to_the_final_name(habits, summary, sql):
    written = {row["path"]: row["bytes_written"] for row in summary(habits["saves"])["files"]}
    assert {path.split("/data/")[1]: size for path, size in written.items() if size} == {
        f"checkpoint-{step}/model.safetensors": 2 << 20 for step in (10, 20, 30)
    }
    ((opened,),) = sql("SELECT DISTINCT file FROM events WHERE op = 'write'", habits["saves"])
    assert opened.endswith("/tmp/.tmpROxUp2")


def test_the_verdict_comes_first_and_tables_fit(habits, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "72")
    text = cli("summary", habits["saves"], "--all-findings").out
    assert text.index("has no waits") < text.index("Findings") < text.index("By operation")
    assert max(map(len, text[text.index("By operation") :].splitlines())) <= 72
    assert "model.safetensors" in text[text.index("By file") :]


def test_mpi_io(tracer, findings):
    tracer.call("mpicc.mpich", "-o", "interleave", PROGRAMS / "interleave.c")
    found = {}
    for mode in ("pieces", "sieved", "collective"):
        flags = ("-o", f"{mode}/t", "-d", "data")
        tracer.run("mpirun.mpich", "-n", 2, "./interleave", f"data/{mode}", mode, flags=flags)
        found[mode] = findings(tracer.folder / mode)
        found[mode].pop("straggler", None)
    assert "MPI_File_write_all" in found["pieces"]["small_writes"]["remedy"]
    assert list(found["sieved"]) == ["data_sieving"]
    assert found["sieved"]["data_sieving"]["data"]["write_amplification"] == pytest.approx(2, 0.01)
    assert found["collective"] == {}


def test_a_call_that_never_returned(tracer, summary):
    with (tracer.data / "lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        waiter = tracer.spawn("flock", "data/lock", "true")
        wait_until(lambda: f" {waiter.pid} " in Path("/proc/locks").read_text())
        tracer.ctl("stop", tracer.start(waiter.pid))
    (found,) = summary("--all-findings", tracer.out)["findings"]
    assert f"still blocked in flock on {tracer.data}/lock" in found["evidence"]


def test_imports_are_set_apart(tracer, summary):
    tracer.run(sys.executable, "-c", "import asyncio", flags=("-o", "out/t", "-d", "all"))
    found = summary("--all-findings", tracer.out)
    kinds = [row["kind"] for row in found["findings"]]
    assert "imports" in kinds and not {"metadata_storm", "small_reads"} & set(kinds)
    assert [row["apart"] for row in found["set_apart"]] == ["interpreter"]


def test_two_runs_in_one_folder(tracer, summary, cli, sql):
    (tracer.data / "a").write_bytes(bytes(1 << 20))
    for _ in range(2):
        tracer.run("md5sum", "data/a")
    found = summary("--all-findings", tracer.out)
    assert (len(found["runs"]), found["findings"]) == (2, [])
    assert cli("summary", tracer.out).out.startswith("Warning: These traces seem to hold 2 runs")
    query = "SELECT run, sum(size) FROM events GROUP BY run ORDER BY run"
    assert sql(query, tracer.out) == [(1, 1 << 20), (2, 1 << 20)]
    second = summary(tracer.out, "--from", found["runs"][1]["from_s"])
    assert (second["bytes_read"], second["process_count"], second["notes"]) == (1 << 20, 1, [])


def test_a_slow_mount(gated, serve, folder, findings):
    (gated.backing / ".slow").touch()
    with Tracer(folder, serve().socket) as tracer:
        write = ("dd", "if=/dev/zero", f"of={gated.path}/a", "bs=4k", "count=30")
        tracer.run(*write, flags=("-o", "out/t", "-d", gated.path))
    found = findings(tracer.out)["slow_mount"]["data"]
    assert (found["mount"], found["slow_calls"]) == (str(gated.path), 30)
    assert found["latency_s"] >= 0.008
