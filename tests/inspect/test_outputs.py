"""timeline, export and sql, and the care that every command takes with its output."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import duckdb
import pytest
from dftracer_inspect import progress
from pfw import EPOCH, Process, digest, reader, training_job
from support.tracer import ROOT, wait_until


@pytest.fixture
def timeline(cli, tmp_path):
    def events(*options):
        output = tmp_path / "out/timeline.json"
        cli("timeline", tmp_path, "-o", output, *options)
        return json.loads(output.read_text(), parse_constant=pytest.fail)["traceEvents"]

    return events


def test_timeline_names_things_and_keeps_hosts_apart(tmp_path, timeline):
    for host in ("a", "b"):
        process = Process(host=host).io("open", f'/d/"{host}"', 5, 2, ret=3, tid=11)
        process.io("rename", "/d/new", 10, 1, newpath_hash=digest(f'/d/"{host}"'))
        process.add("train", "app", 0, 20, loss=float("nan"), note="nan").save(tmp_path)
    events = timeline()
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    assert names == {10: "app a:10", 10_000_010: "app b:10"}
    slices = [e for e in events if e["ph"] == "X"]
    assert {(e["pid"], e["tid"]) for e in slices} == {
        (e["pid"], e["tid"]) for e in events if e["name"] == "thread_name"
    }
    assert [(e["name"], e["ts"], e["dur"], e["args"]) for e in slices if e["pid"] != 10] == [
        ("train", 0, 20, {"loss": "NaN", "note": "nan"}),
        ("open", 5, 2, {"ret": 3, "file": '/d/"b"'}),
        ("rename", 10, 1, {"ret": 0, "file": "/d/new", "other_file": '/d/"b"'}),
    ]


def test_timeline_filters(tmp_path, timeline, cli):
    training_job(tmp_path)
    events = timeline("--from", "65ms", "--to", "0.07", "--pid", "10,12", "--cat", "posix")
    assert [(e["args"]["file"], e["ts"], e["dur"]) for e in events if e["ph"] != "M"] == [
        ("/data/slow.npy", 65_000, 5_000)
    ]
    output = tmp_path / "out/timeline.json"
    before = output.read_text()
    for options, status, message in (
        (["--from", "5"], 1, "no event matches. The trace runs from 0 to 0.160 s"),
        (["--max-events", "5"], 1, "72 events are more than a viewer opens"),
        (["--from", "2", "--to", "1"], 2, "--from is after --to"),
        (["--from", "noon"], 2, "is not like 1.5"),
    ):
        assert message in cli("timeline", tmp_path, "-o", output, *options, status=status).err
    assert output.read_text() == before
    assert list(output.parent.iterdir()) == [output]


def test_an_input_is_never_overwritten(tmp_path, cli):
    path = reader().save(tmp_path).rename(tmp_path / "trace")
    before = path.read_bytes()
    assert "one of the inputs" in cli("timeline", path, "-o", path, status=1).err
    assert "for traces" in cli("export", path, "-o", tmp_path / "x.pfw.gz", status=1).err
    assert path.read_bytes() == before


def test_export_holds_the_documented_table(tmp_path, cli):
    process = Process(app="dd").io("pread", "/m/a", 5, 2, ret=7, offset=9, mount="/m", fd=3)
    output = tmp_path / "it's.parquet"
    cli("export", process.save(tmp_path), "-o", output)
    cursor = duckdb.execute("FROM read_parquet(?)", [str(output)])
    row = dict(zip((column[0] for column in cursor.description), *cursor.fetchall()))
    section = (ROOT / "docs/inspect.md").read_text().split("## The events table")[1].split("\n#")[0]
    first_cells = "".join(re.findall(r"^\|([^|]*)\|", section, re.MULTILINE))
    assert re.findall(r"`(\w+)`", first_cells) == list(row)
    assert json.loads(row.pop("args"))["fd"] == 3
    assert list(row.values()) == [
        *("node1", 10, 10, "dd", "io", "POSIX", "pread", "read", "/m/a", "/m", 7, 9, 7),
        *(5e-6, EPOCH + 5, 2.0, (EPOCH + 5) * 1000, 2000, 1, 5, "syscall", None, None, "/m/a", 1),
        *("posix", "read", 7, None, None),
    ]


def test_sql_formats_and_errors(tmp_path, cli):
    path = reader(path='/a,"b"').save(tmp_path)
    query = "SELECT file, sum(size) AS bytes, NULL AS nothing FROM events GROUP BY file"
    assert cli("sql", "--csv", query, path).out == 'file,bytes,nothing\n"/a,""b""",2000,\n'
    assert cli("sql", query, path).out.split()[-3:] == ['/a,"b"', "2000", "NULL"]
    assert "first 1,000 rows" in cli("sql", "FROM range(5000)", path).err
    two = "CREATE TABLE t AS SELECT 7 AS n; FROM t"
    assert cli("sql", "--csv", two, path).out == "n\n7\n"
    cli("sql", f"COPY events TO '{tmp_path}/events.csv'", path)
    assert len((tmp_path / "events.csv").read_text().splitlines()) == 21
    assert "syntax error" in cli("sql", "SELEKT 1 1", path, status=1).err
    assert "sise" in cli("sql", "SELECT sise FROM events", path, status=1).err


def test_progress_appears_once_work_is_long(tmp_path, cli, monkeypatch):
    path = reader().save(tmp_path)
    monkeypatch.setattr(progress, "LOG_SECONDS", 0.001)
    assert re.search(r"reading \d+% \(\d+ s\)", cli("validate", path).err)
    assert cli("validate", "--quiet", path).err == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_query_and_leaves_no_scratch_files(tmp_path, number):
    scratch, begun = tmp_path / "scratch", tmp_path / "begun"
    scratch.mkdir()
    query = f"COPY (SELECT 1) TO '{begun}'; SELECT max(hash(range)) FROM range(10000000000000)"
    with subprocess.Popen(
        [sys.executable, "-m", "dftracer_inspect", "sql", "-q", query, reader().save(tmp_path)],
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            wait_until(begun.exists)
            time.sleep(0.3)
            child.send_signal(number)
            assert child.communicate(timeout=30)[1] == b""
        finally:
            child.kill()
    assert child.returncode == 128 + number
    assert list(scratch.iterdir()) == []


def test_a_missing_library_names_the_extra(tmp_path):
    bare = [sys.executable, "-S", "-m", "dftracer_inspect", "summary", tmp_path]
    result = subprocess.run(bare, capture_output=True, text=True)
    assert result.returncode == 1
    assert "pip install '.[inspect]'" in result.stderr


def test_a_column_of_any_name_stays_a_field(tmp_path, cli):
    found = cli("sql", "--json", 'SELECT 1 AS answer, 2 AS "a b"', reader().save(tmp_path))
    assert json.loads(found.out) == {"answer": 1, "a b": 2}


def test_text_in_another_encoding_is_no_crash(tmp_path, cli):
    path = reader(path="/data/\u732b").save(tmp_path)
    assert "is not UTF-8" in cli("sql", "SELECT '\udcff'", path, status=2).err
    printed = subprocess.check_output(
        [sys.executable, "-m", "dftracer_inspect", "sql", "SELECT min(file) FROM events", path],
        env={**os.environ, "PYTHONIOENCODING": "latin-1"},
    )
    assert printed.split()[-1] == rb"/data/\u732b"


def test_timeline_names_the_program_of_an_exec(tmp_path, cli):
    process = Process()
    process.note("SH", "/bin/cat", "0123")
    process.add("exec", "POSIX", 1, 1, ret=0, exec_hash="0123").save(tmp_path)
    cli("timeline", tmp_path, "-o", tmp_path / "t.json")
    *_, event = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert event["args"] == {"ret": 0, "file": "/bin/cat"}
