"""The summaries of jobs: one job by its id, and a folder of many."""

import gzip
import json
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from dftracer_inspect.summaries import parts
from job_summaries import Summary
from pfw import reader

MIB = 1 << 20


def reading(job="7", host="node1", seconds=40, **more):
    return Summary(job, host, **more).io("read", 1000, seconds, MIB).program()


@pytest.fixture
def site(tmp_path):
    """Job 7 loses most, job 8 looks up most, and user 61002 loses most in all."""
    reading("7", "node1", 40).save(tmp_path)
    reading("7", "node2", 20).save(tmp_path)
    storm = Summary("8", uid=61002, user="ada").io("metadata", 500_000, 35, mount="/home")
    storm.program("python").save(tmp_path)
    Summary("9", uid=61002).io("write", 10, 120, MIB).program(processes=4).save(tmp_path)
    return tmp_path


@pytest.fixture
def answer(cli):
    return lambda *arguments: json.loads(cli(*arguments, "--json").out)


def test_jobs_are_ranked_by_lost_time_by_metadata_and_by_user(site, answer, cli):
    found = answer("jobs", site)
    assert [(j["job_id"], j["lost_s"], j["host_count"]) for j in found["by_lost_time"]] == [
        ("7", pytest.approx(60), 2),
        ("8", pytest.approx(35), 1),
        ("9", pytest.approx(30), 1),
    ]
    storm = found["by_metadata"][0]
    assert (storm["job_id"], storm["metadata_per_s"]) == ("8", 5000)
    assert (storm["metadata_mount"], storm["program"]) == ("/home", "python")
    assert [(u["uid"], u["job_count"], u["bytes_read"]) for u in found["users"]] == [
        (61002, 2, 0),
        (61001, 1, 2000 * MIB),
    ]
    assert (found["job_count"], found["node_time_s"], found["problems"]) == (3, 400, [])
    assert answer("jobs", site, "--user", 61001)["job_count"] == 1
    text = cli("jobs", site, "--top", 2).out
    assert "By time lost to I/O (top 2 of 3)" in text and "ada (uid 61002)" in text


def test_one_job_is_read_from_all_its_nodes_and_parts(site, answer, cli, monkeypatch):
    later = reading("7", "node2", 5, start=100, length=50, gap_ns=10**10)
    later.save(site, "uid-61001/job-7/node2.1.pfw.gz")
    monkeypatch.setenv("DFTRACER_SITE_FOLDER", str(site))
    found = answer("summary", "--job", 7)
    assert (found["bytes_read"], found["io_calls"], found["call_time_s"]) == (3000 * MIB, 3000, 65)
    assert (found["host_count"], found["wall_time_s"], found["node_time_s"]) == (2, 150, 240)
    assert [(row["host"], row["calls"]) for row in found["hosts"]] == [
        ("node1", 1000),
        ("node2", 2000),
    ]
    assert found["problems"] == [
        "Nothing was recorded for 10 s in all, on node2. The figures are too low."
    ]
    # Nothing that only a trace can tell is made up.
    assert (found["io_time_s"], found["file_count"], found["processes"]) == (None, None, [])
    assert answer("summary", site / "uid-61001/job-7") == found
    assert "/scratch (lustre)" in cli("summary", "--job", 7).out
    assert answer("jobs")["by_lost_time"][0]["too_low"]
    assert "no summary of job 70." in cli("summary", "--job", 70, status=1).err
    assert "are of 3 jobs (7, 8, 9)" in cli("summary", site, status=1).err
    assert "cannot cut it" in cli("why", "--job", 7, "--from", 1, status=1).err
    for usage in (("summary",), ("summary", "--job", "../7"), ("why", site, "--user", 0)):
        cli(*usage, status=2)


def test_a_job_is_found_in_a_folder_of_any_layout(tmp_path, answer):
    for job in ("1", "2"):
        reading(job, seconds=int(job)).save(tmp_path, f"some/where/{job}.pfw.gz")
    assert answer("summary", "--job", 2, tmp_path)["call_time_s"] == 2


def test_a_users_folder_says_whose_a_job_is(site, answer, cli):
    reading("1", uid=0, seconds=1).save(site, "uid-61002/job-7/node1.pfw.gz")
    assert "choose one with --user" in cli("summary", "--job", 7, site, status=1).err
    found = answer("summary", "--job", 7, "--user", 61002, site)
    assert (found["uid"], found["job_ids"], found["call_time_s"]) == (61002, ["7"], 1)
    os.chown(reading("7", "node9").save(site, "planted.pfw.gz"), 61002, 0)
    os.chown(site / "uid-61001", 61002, 0)
    ranked = answer("jobs", site)
    assert [user["uid"] for user in ranked["users"]] == [61002]
    assert "belongs to neither its user nor root (1)" in ranked["problems"][0]


def test_bad_files_are_counted_and_named_and_never_fatal(site, answer, cli):
    good, folder = reading("7", "node3").text(), site / "uid-61001/job-7"
    packed = gzip.compress(good)
    bad = {
        "empty": (b"", parts.CUT),
        "stub": (packed[:40], parts.CUT),
        "cut": (good[: good.index(b"summary_program")], parts.CUT),
        "crc": (packed[:-8] + bytes(8), parts.DAMAGED),
        "negative": (good.replace(b'"calls":1000', b'"calls":-1'), parts.DAMAGED),
        "trace": (gzip.compress(reader().text()), parts.NOT_A_SUMMARY),
        "noise": (random.Random(1).randbytes(9000), parts.NOT_A_SUMMARY),
        "joined": (packed * 2, parts.JOINED),
        "bomb": (gzip.compress(good + bytes(5 << 20)), parts.TOO_LARGE),
        "newer": (good.replace(b'"summary_format":1', b'"summary_format":2'), parts.TOO_NEW),
        "z-copy": ((folder / "node1.pfw.gz").read_bytes(), "a copy of another summary"),
    }
    for name, (content, _) in bad.items():
        (folder / f"{name}.pfw.gz").write_bytes(content)
    os.mkfifo(folder / "fifo.pfw")
    (folder / "link.pfw.gz").symlink_to(site / "uid-61002/job-8/node1.pfw.gz")
    (folder / ".dftracer-draft").write_bytes(b"{")
    (folder / "late.pfw").write_bytes(good[:-20])
    expected = {f"{name}.pfw.gz": reason for name, (_, reason) in bad.items()}
    expected |= {"fifo.pfw": parts.IRREGULAR, "link.pfw.gz": "a link, which is not followed"}
    expected["late.pfw"] = parts.CUT_LATE
    for found in (answer("jobs", site), answer("summary", "--job", 7, site)):
        skipped = {Path(row["path"]).name: row["reason"] for row in found["skipped_inputs"]}
        assert sorted(skipped.values()) == sorted(expected.values())
        assert skipped.items() >= {k: v for k, v in expected.items() if k[0] != "z"}.items()
        assert found["bytes_read"] == 3000 * MIB
    assert "Warning: Left out, damaged (2): " in cli("jobs", site).out


def test_other_users_folders_are_closed(site, answer, cli):
    with tempfile.TemporaryDirectory(dir="/tmp") as public:
        shutil.copytree(site, public, dirs_exist_ok=True)
        os.chmod(public, 0o755)
        os.chmod(f"{public}/uid-61002", 0o700)
        # These load what the commands import, which that user may not be able to read.
        answer("jobs", public), answer("why", "--job", 7, public)
        os.seteuid(61001)
        try:
            found, own = answer("jobs", public), answer("why", "--job", 7, public)
            refusal = cli("why", "--job", 8, public, status=1).err
        finally:
            os.seteuid(0)
    assert (found["job_count"], own["verdict"]) == (1, "slow")
    assert found["problems"] == [f"Left out, permission denied (1): {public}/uid-61002."]
    assert "1 other user are closed to you" in refusal


def test_any_change_to_a_summary_is_read_or_refused(tmp_path, cli):
    whole = reading().io("metadata", 900, 1).add("file", "/scratch/a", calls=3, ns=5)
    whole.add("threads", "sim", "sim", threads=1, running_ns=5).add("call", "/a", "read", ns=9)
    rng, path = random.Random(19), tmp_path / "a.pfw"
    strange = (None, -1, 0, 1.5, "", "\x1b[2J\ud800", [], [[1]], {}, True, 2**64 - 1, 2**70)
    for _ in range(120):
        records = [json.loads(line) for line in whole.text().splitlines()]
        args = rng.choice([r for r in records if r["name"].startswith("summary")])["args"]
        args[rng.choice(list(args))] = rng.choice(strange)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        try:
            parts.read_part(str(path), in_full=True)
        except parts.Unusable:
            continue
        assert "\x1b" not in cli("summary", path).out + cli("jobs", tmp_path).out


@pytest.mark.parametrize(
    "job, verdict, headline",
    [
        (reading(seconds=40), "slow", "Probably slow: about 40% of the time is lost reading."),
        (reading(seconds=2), "healthy", "No cause found: file calls take about 2% of the time."),
        (reading().add("threads", "sim", "pt_data_worker", threads=2), "healthy", "Not known"),
        # A copy that takes 30% of the job counts in full, and one that takes 1% hardly at all.
        (Summary().io("read", 9, 30).program("cp", life=30).program(io=0), "slow", "about 30%"),
        (Summary().io("read", 9, 1).program("cp", life=1).program(io=0), "healthy", "about 1%"),
        (reading().add("threads", "sim", "sim", runnable_ns=60 * 10**9), "slow", "60% of the time"),
        # Eight busy threads of one process.
        (reading().add("threads", "sim", "omp", running_ns=800 * 10**9), "healthy", "about 5%"),
        (reading().add("call", "/a", "fsync", ns=30 * 10**9, unfinished=1), "hung", "after 30 s"),
    ],
)
def test_why_says_what_totals_can_tell_and_no_more(tmp_path, answer, job, verdict, headline):
    found = answer("why", job.save(tmp_path))
    assert (found["verdict"], found["conclusive"]) == (verdict, False)
    assert headline in found["headline"] and "totals only" in found["notes"][-1]
    assert sum(found["time"].values()) == pytest.approx(1)
    assert answer("summary", tmp_path)["verdict"] == (None if verdict == "healthy" else verdict)


def test_waits_for_mapped_files_are_reading(tmp_path, answer, cli):
    found = answer("summary", Summary().io("mapped", 100, 30, 4096).program().save(tmp_path))
    assert (found["bytes_read"], found["mapped_bytes"]) == (0, 100 << 12)
    (cause,) = found["why"]["causes"]
    assert (cause["kind"], cause["share"]) == ("read", pytest.approx(0.3))
    assert "faults on mapped files" in cause["remedy"]
    cli("report", tmp_path, "-o", tmp_path / "page.html")


def test_a_wait_for_a_file_lock_is_no_lookup(tmp_path, answer):
    text = Summary().io("metadata", 4, 30).program().text()
    (tmp_path / "s.pfw").write_bytes(text.replace(b'"name":"stat"', b'"name":"flock"'))
    (cause,) = answer("why", tmp_path)["causes"]
    assert (cause["kind"], cause["share"]) == ("lock", pytest.approx(0.3))


def test_findings_of_summaries(tmp_path, answer):
    habits = Summary().io("read", 5000, 20, 512).io("metadata", 90_000, 30).io("sync", 50, 10)
    habits.program().save(tmp_path)
    reading(host="node2", seconds=1).save(tmp_path, "clean/node2.pfw.gz")
    found = answer("summary", tmp_path / "uid-61001")["findings"]
    assert [(row["kind"], row["cost_s"]) for row in found] == [
        ("metadata_storm", pytest.approx(30)),
        ("small_reads", pytest.approx(20)),
        ("sync_storm", pytest.approx(10)),
    ]
    assert answer("summary", "--all-findings", tmp_path / "clean")["findings"] == []
    assert answer("summary", tmp_path)["findings"][0]["data"]["host"] == "node1"


def test_diff_gives_exact_counts_and_no_verdict_that_it_cannot_back(site, answer, cli, monkeypatch):
    Summary("10", length=50).io("read", 10, 1, MIB).program().save(site)
    monkeypatch.setenv("DFTRACER_SITE_FOLDER", str(site))
    found = answer("diff", "--jobs", 7, 10)
    assert (found["verdict"], found["whole"]["change_s"]) == ("unknown", -50)
    read = next(row for row in found["changes"] if row["name"] == "read")
    assert (read["calls_before"], read["calls_after"], read["bytes_after"]) == (2000, 10, 10 * MIB)
    assert "2,000 to 10" in cli("diff", site / "uid-61001/job-7", site / "uid-61001/job-10").out
    trace = reader().save(site)
    assert "cannot be compared" in cli("diff", trace, site / "uid-61001/job-7", status=1).err


def test_the_report_has_the_totals_over_time_and_names_stay_text(tmp_path, cli):
    job = Summary(length=128).io("read", 1280, 40, MIB, mount="/<script>alert(1)</script>")
    cli("report", job.program().save(tmp_path), "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Probably slow" in page and "<script>alert" not in page
    charts = json.loads(page.partition("const charts = ")[2].partition(";\n")[0])
    assert (charts[0]["id"], charts[0]["data"][0]["y"]) == ("bandwidth", [10, 10])


def test_a_summary_beside_traces_is_not_counted_twice(tmp_path, summary, cli):
    path = reading(gap_ns=10**9).save(tmp_path, "all.pfw.gz")
    answer = cli("sql", "--csv", "SELECT file, sum(size) FROM events GROUP BY 1", path)
    assert f"/scratch,{1000 * MIB}" in answer.out
    assert "its file is a mount" in answer.err and "Nothing was recorded for 1 s" in answer.err
    reader().save(tmp_path)
    found = summary(tmp_path)
    assert (found["bytes_read"], found["skipped_inputs"][0]["path"]) == (2000, str(path))


JOB = """
import os
for n in range(300):
    with open(f"data/{n % 3}", "wb+", 0) as file:
        file.write(bytes(1000 + n)), file.seek(0), file.read(700)
    os.path.exists("data/missing")
"""


def test_the_daemons_summary_gives_the_answers_of_its_trace(tracer, answer, cli):
    for name, flags in (("trace", ()), ("site", ("--summary",))):
        flags = "-o", f"{name}/t", "-d", "data", *flags
        tracer.run(sys.executable, "-S", "-c", JOB, flags=flags, env={"SLURM_JOB_ID": "42"})
    site = tracer.folder / "site"
    found, traced = answer("summary", "--job", 42, site), answer("summary", tracer.folder / "trace")
    moved = 300 * 700, sum(range(1000, 1300))
    assert (found["bytes_read"], found["bytes_written"]) == moved
    assert (found["io_calls"], found["errors"], found["problems"]) == (traced["io_calls"], 300, [])
    assert {row["path"]: (row["calls"], row["bytes_written"]) for row in found["files"]} == {
        row["path"]: (row["calls"], row["bytes_written"]) for row in traced["files"]
    }
    assert not any(row["partial"] for row in found["files"])
    assert [row["path"] for row in found["folders"]] == [str(tracer.data)]
    assert found["programs"][0]["calls"] == found["io_calls"] and found["threads"]
    (job,) = answer("jobs", site)["by_lost_time"]
    assert (job["job_id"], job["user"], job["complete"]) == ("42", "root", True)
    assert (job["bytes_read"], job["bytes_written"]) == moved
    assert answer("diff", site, site)["verdict"] == "same"
    cli("report", site, "-o", tracer.folder / "page.html")
