"""What old releases of DFTracer and the programs of dftracer-utils write."""

import gzip
import json
import subprocess

import pytest
from pfw import EPOCH, Process, digest, reader

BY_FILE = "SELECT host, pid, file, count(*), sum(size) FROM events GROUP BY ALL ORDER BY ALL"


def write(path, records):
    lines = [json.dumps(record, separators=(",", ":")) for record in records]
    path.write_text("[\n " + "\n".join(lines) + "\n]")


def inline_event(number, name, cat, host, spell=int, **args):
    """Up to 1.0.4 the numbers are strings, and DLIO gives its rank as the pid."""
    numbers = {"id": number, "pid": 0, "tid": 154, "ts": EPOCH + 10 * number, "dur": 5}
    return {
        **{key: spell(value) for key, value in numbers.items()},
        **{"name": name, "cat": cat, "ph": "X", "args": {"hostname": host, **args}},
    }


@pytest.mark.parametrize("spell, key", [(str, "fname"), (int, "fname"), (int, "filename")])
def test_hosts_and_files_that_are_named_in_each_event(tmp_path, sql, summary, spell, key):
    expected = []
    for host in ("nodeA", "nodeB"):
        # Names as similar as these share a hash in DuckDB.
        paths = [f"/data/{n // 100:02}/img_{n % 100:03}.npz" for n in range(1000)]
        reads = [
            inline_event(n, "read", "POSIX", host, spell, ret="4096", **{key: path})
            for n, path in enumerate(paths * 2)
        ]
        write(tmp_path / f"{host}.pfw", reads)
        expected += [(host, 0, path, 2, 8192) for path in paths]
    (tmp_path / "all.pfw").write_bytes(b"".join(p.read_bytes() for p in sorted(tmp_path.iterdir())))
    reader(0, host="nodeC", path=paths[0]).save(tmp_path)

    assert sql(BY_FILE, tmp_path) == [*expected, ("nodeC", 0, paths[0], 20, 2000)]
    found = summary(tmp_path)
    assert (found["file_count"], found["host_count"], found["process_count"]) == (1000, 3, 3)
    assert (found["problems"], found["duplicate_events"]) == ([], 4000)


def test_the_program_rank_and_timeline_of_dftracer_1_0_5(tmp_path, summary, cli):
    write(
        tmp_path / "t.pfw",
        [
            inline_event(1, "start", "dftracer", "a", level=1, exec="DEFAULT", cmd="/bin/cm1"),
            inline_event(2, "mpi", "dftracer", "a", rank=7),
            inline_event(3, "write", "POSIX", "a", ret="9", fname="/out/x"),
            inline_event(4, "load", "app", "a", level=1, fname="a tag of the user's"),
            inline_event(5, "end", "dftracer", "a", level=1, num_events=4),
        ],
    )
    found = summary(tmp_path)
    assert [row["process"] for row in found["processes"]] == ["cm1 a:0 rank 7"]
    assert (found["events"], found["file_count"], found["problems"]) == (2, 1, [])
    cli("timeline", tmp_path, "-o", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [e["args"].get("file") for e in events if e["ph"] == "X"] == ["/out/x", None]


def test_a_transfer_of_unknown_size_is_said_to_be_missing(tmp_path, summary):
    """Up to 1.0.2, fread has no result."""
    fread = inline_event(1, "fread", "STDIO", "a", size="8", nmemb="5", fname="/a")
    write(tmp_path / "t.pfw", [fread, inline_event(2, "read", "POSIX", "a", ret="3", fname="/a")])
    found = summary(tmp_path)
    assert found["bytes_read"] == 3
    assert found["notes"] == [
        "The trace does not say how many bytes 1 call moved (fread), so the bytes are too low."
    ]


def test_records_without_a_pid_name_things_for_their_own_trace(tmp_path, sql, cli):
    records = []
    for pid, path, unit, scale in ((1, "/a", "US", 1000), (2, "/b", "MS", 1)):
        notes = [("HH", f"node{pid}", "h"), ("FH", path, "f"), ("CM", "time_metric", unit)]
        records += [{"name": t, "ph": 4, "args": {"name": n, "value": v}} for t, n, v in notes]
        who = {"pid": pid, "tid": pid, "ts": scale, "dur": 2 * scale, "ph": 1}
        args = {"hhash": "h", "fhash": "f", "ret": 5}
        records.append({"name": "read", "cat": "POSIX", **who, "args": args})
    write(tmp_path / "t.pfw", records)
    found = sql("SELECT host, file, dur FROM events ORDER BY pid", tmp_path)
    assert found == [("node1", "/a", 2000), ("node2", "/b", 2000)]
    cli("validate", tmp_path)


def test_the_stray_letter_in_a_core_affinity_record(tmp_path, cli):
    process = reader()
    process.note("PR", "core_affinity", [0, 1])
    *lines, note = process.lines()
    (tmp_path / "t.pfw").write_text("\n".join([*lines, note.replace('"pid":10', '"pid":10q')]))
    assert cli("validate", tmp_path).out == "20 events in 1 file: valid.\n"


SUMS = {
    "aggregator, counter": ("C", {"dft_cnt": 4, "dur_sum": 40, "ret_sum": 400}),
    "aggregator, regular": ("X", {"dft_cnt": 4, "dur_sum": 40, "ret_sum": 400}),
    "aggregator, equal values": ("X", {"dft_cnt": 4, "dur": 10, "ret": 100}),
    "view --counters": (2, {"count": 4, "sum_dur": 40, "sum_ret": 400}),
}


@pytest.mark.parametrize("phase, figures", SUMS.values(), ids=SUMS)
def test_the_sums_of_dftracer_utils(tmp_path, summary, phase, figures):
    totals = {"name": "trace_metadata", "cat": "metadata", "ph": "M", "args": {"trace_duration": 9}}
    read = {"name": "read", "cat": "posix", "pid": 1, "tid": 1, "ts": EPOCH, "ph": phase}
    span = {"dur": 900} if phase == "X" else {}
    write(tmp_path / "t.pfw", [totals, {**read, **span, "args": {"hhash": "h", **figures}}])
    found = summary(tmp_path)
    assert (found["summed_calls"], found["bytes_read"], found["call_time_s"]) == (4, 400, 40e-6)
    assert found["problems"] == []


def test_counters_are_said_to_be_in_no_figure(tmp_path, summary):
    read = {"name": "read", "cat": "posix", "pid": 0, "ts": EPOCH, "ph": 2, "args": {"count": 12}}
    write(tmp_path / "t.pfw", [read])
    assert summary(tmp_path)["notes"] == ["Counters are in the timeline, but in no figure: read."]


@pytest.fixture
def utils(venvs, tmp_path):
    def run(program, *arguments):
        command = [venvs / f"core/bin/dftracer_{program}", *arguments]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    return run


def test_the_generated_traces_of_dftracer_utils(tmp_path, utils, sql, cli):
    utils("gen_fake_trace", "-o", "out", "-p", "2", "-H", "2", "-e", "1", "-s", "2")
    expected = set()
    for path in (tmp_path / "out").glob("*.pfw.gz"):
        lines = gzip.decompress(path.read_bytes()).splitlines()
        records = [json.loads(line) for line in lines if line.startswith(b"{")]
        names = {r["args"]["value"]: r["args"]["name"] for r in records if "pid" not in r}
        used = [r["args"] for r in records if r.get("cat") == "POSIX"]
        expected |= {(names[args["hhash"]], names[args["fhash"]]) for args in used}
    assert len({host for host, _ in expected}) == 2
    assert set(sql("SELECT host, file FROM events WHERE kind = 'io'", tmp_path / "out")) == expected
    cli("validate", tmp_path / "out")


@pytest.mark.parametrize(
    "command",
    ["merge -o out/all.pfw", "split -o out", "view --query dur>0 -o out/view.pfw"],
    ids=lambda command: command.split()[0],
)
def test_our_traces_after_a_program_of_dftracer_utils(tmp_path, utils, summary, command):
    for folder in ("in", "out"):
        (tmp_path / folder).mkdir()
    for host in "ab":
        process = Process(host=host).io("read", f"/{host}", 2, 1, ret=4096)
        process.add("fread", "STDIO", 1, 3, fhash=digest(f"/{host}"), size=1, ret=80, bytes=80)
        process.save(tmp_path / "in")
    utils(*command.split(), "-d", "in")
    found = summary(tmp_path / "out")
    files = {row["path"]: row["bytes_read"] for row in found["files"]}
    assert (files, found["host_count"], found["problems"]) == ({"/a": 4096, "/b": 4096}, 2, [])
