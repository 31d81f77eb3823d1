"""Traces as people have them: other versions, joined, cut short, damaged, or not traces at all."""

import gzip
import json
import os
import random
import subprocess
import zlib

import pytest
from dftracer_inspect import sources
from pfw import EPOCH, Process, digest, reader

TOTALS = "SELECT pid, host, file, count(*), sum(size), min(ts), sum(dur) FROM events GROUP BY ALL"


def rewritten(process, change):
    for record in process.records:
        change(record)
    return process.text()


def numeric_hashes(record):
    args = record["args"]
    for key in ("hhash", "fhash", "exec_hash", *["value"] * (record["ph"] == "M")):
        if key in args:
            args[key] = int(args[key], 16)


def integer_phases(record):
    record["ph"] = {"X": 1, "M": 4}[record["ph"]]


def in_nanoseconds(process):
    process.note("CM", "time_metric", "NS")
    return rewritten(process, lambda r: r.update({k: r[k] * 1000 for k in ("ts", "dur") if k in r}))


FORMS = {
    "plain": lambda p: p.text(),
    "gzip": lambda p: gzip.compress(p.text()),
    "members cut anywhere": lambda p: b"".join(
        gzip.compress(p.text()[at : at + 333]) for at in range(0, len(p.text()), 333)
    ),
    "brackets": lambda p: b"[\n" + p.text() + b"]",
    "killed 1.x": lambda p: b"  " + p.text(),
    "comma after the last arg": lambda p: b"[\n" + p.text().replace(b"}}\n", b",}}\n"),
    "chrome array": lambda p: ("[" + ",\n".join(p.lines()) + "]").encode(),
    "windows": lambda p: b"\xef\xbb\xbf" + p.text().replace(b"\n", b"\r\n\r\n"),
    "carriage returns": lambda p: b"[\r" + p.text().replace(b"\n", b"\r") + b"]",
    "spaced": lambda p: "\n".join(map(json.dumps, p.records)).encode(),
    "reversed": lambda p: "\n".join(p.lines()[::-1]).encode() + b"\n",
    "no ids": lambda p: rewritten(p, lambda r: r.pop("id", None)),
    "numeric hashes": lambda p: rewritten(p, numeric_hashes),
    "integer phases": lambda p: rewritten(p, integer_phases),
    "nanoseconds": in_nanoseconds,
    "zero padding": lambda p: gzip.compress(p.text()) + bytes(100),
}


@pytest.mark.parametrize("joined", [False, True], ids=["apart", "cat"])
def test_every_form_gives_the_same_events(tmp_path, cli, joined):
    for pid, form in enumerate(FORMS.values(), 1):
        with (tmp_path / ("ALL.PFW" if joined else f"{pid}.pfw")).open("ab") as file:
            # A blank line stands in for the newline that `cat` lacks between two whole records.
            file.write(form(reader(pid, host=f"h{pid}", path=f"/data/{pid}")))
            file.write(b"\n" * (form in (FORMS["spaced"], FORMS["chrome array"])))
    result = cli("sql", "--csv", "--quiet", TOTALS + " ORDER BY pid", tmp_path)
    assert result.err == ""
    assert result.out.splitlines()[1:] == [
        f"{pid},h{pid},/data/{pid},20,2000,{EPOCH},100.0" for pid in range(1, len(FORMS) + 1)
    ]


def test_real_dftracer_traces(tmp_path, venvs, summary, sql):
    data, traces = tmp_path / "data", tmp_path / "traces"
    data.mkdir()
    traces.mkdir()
    script = f"""
import ctypes, os, time
from dftracer.python import ai, dftracer
log = dftracer.initialize_log(None, None, -1)
fd = os.open("{data}/a", os.O_RDWR | os.O_CREAT)
for _ in range(3):
    os.write(fd, bytes(100))
os.pread(fd, 10, 5)
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
stream = ctypes.c_void_p(libc.fopen(b"{data}/a", b"r"))
libc.fread(ctypes.create_string_buffer(40), 8, 5, stream)
with ai.compute:
    time.sleep(0.05)
log.finalize()
"""
    runs = {unit: {"DFTRACER_TIME_METRIC": unit} for unit in ("NS", "US", "MS")}
    runs["folded"] = {"DFTRACER_ENABLE_AGGREGATION": "1"}
    for name, settings in runs.items():
        environment = {
            "DFTRACER_ENABLE": "1",
            "DFTRACER_INIT": "FUNCTION",
            "DFTRACER_INC_METADATA": "1",
            "DFTRACER_DATA_DIR": str(data),
            "DFTRACER_LOG_FILE": str(traces / name),
            **settings,
        }
        python = venvs / "upstream/bin/python"
        subprocess.run([python, "-c", script], env=environment, cwd=tmp_path, check=True)
    found = summary(traces)
    assert (found["bytes_written"], found["bytes_read"]) == (4 * 300, 4 * (10 + 40))
    assert [file["path"] for file in found["files"]] == [f"{data}/a"]
    whole, folded = (summary(*traces.glob(f"{name}*")) for name in ("US", "folded"))
    assert whole["io_calls"] == folded["io_calls"] == folded["summed_calls"]
    assert folded["call_time_s"] > 0
    assert found["problems"] == []
    assert found["wall_time_s"] < 120
    sleeps = sql("SELECT dur FROM events WHERE name = 'compute'", traces)
    assert len(sleeps) == 4
    # In the wrong unit, they would be a thousand times as long.
    assert all(49_000 <= microseconds < 49_000_000 for (microseconds,) in sleeps)


def test_a_process_that_is_there_twice_counts_once(tmp_path, summary):
    twins = Process(3)
    for _ in range(4):
        twins.io("read", "/data/a", 7, 0, ret=1)
    twins.add("lost", "dftracer", 8, 0, count=5).end(lost=5)
    texts = [reader(1).text(), reader(2).text(), rewritten(twins, lambda r: r.pop("id", None))]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.pfw").write_bytes(text)
    (tmp_path / "all.pfw.gz").write_bytes(gzip.compress(b"".join(texts * 2)))
    (tmp_path / "0-early-copy.pfw").write_text("\n".join(twins.lines()[:-1]))
    # The same pid on another host, and in a later run, is no copy.
    reader(1, host="node2").save(tmp_path)
    later = rewritten(reader(1), lambda r: r.update({"ts": r["ts"] + 10**6} if "ts" in r else {}))
    (tmp_path / "later.pfw").write_bytes(later)

    found = summary(tmp_path, tmp_path / "0.pfw")
    assert (found["events"], found["bytes_read"], found["lost_events"]) == (84, 8004, 5)
    assert (found["missing_events"], found["duplicate_events"]) == (0, 2 * 44 + 4)


def test_cut_and_bad_lines_are_counted_and_named(tmp_path, cli):
    lines = reader(1).lines()
    lines[5:5] = ["not json", '{"name":"read","pid":1,"ph":"X","ts":"soon","dur":1}', "42"]
    far = {"name": "far", "cat": "x", "pid": 1, "tid": 1, "ph": "X", "ts": EPOCH, "dur": 2**62}
    lines.append(json.dumps(far))
    cut = reader(2).text()[:-200]
    (tmp_path / "a.pfw").write_bytes("\n".join(lines).encode() + b"\n" + cut + reader(3).text())
    (tmp_path / "empty.pfw").touch()
    (tmp_path / "stub.pfw").write_text('{"name":"HH","ca')

    found = json.loads(cli("validate", "--json", tmp_path, status=1).out)
    assert (found["valid"], found["events"], found["skipped_lines"]) == (False, 59, 6)
    assert found["problems"] == [
        "No end record, so cut short or still running: app node1:2.",
        f"{tmp_path}/a.pfw: 5 lines skipped (line 6, 7, 8, 53, ...).",
        f"{tmp_path}/empty.pfw: empty.",
        f"{tmp_path}/stub.pfw: 1 line skipped (line 1).",
    ]


def test_validate_passes_a_whole_trace_and_misses_no_removed_line(tmp_path, cli):
    assert cli("validate", reader().save(tmp_path)).out == "20 events in 1 file: valid.\n"
    lines = reader().lines()
    (tmp_path / "holed.pfw").write_text("\n".join(lines[:3] + lines[6:]))
    out = cli("validate", tmp_path / "holed.pfw", status=1).out
    assert "2 recorded events are not in these files" in out
    assert "No FH record gives the name of 1 file" in out


def test_a_trace_large_enough_to_be_packed_keeps_every_number(tmp_path, sql):
    """DuckDB compresses only tables of over 122,880 rows."""
    rng = random.Random(0)
    odd = [-(2**63), -1, 0, 2**63 - 1, None]
    process, rows = Process(), []
    for n in range(150_000):
        ret, offset = (rng.choice(odd) if n % 50_000 < 99 else rng.randrange(9999) for _ in "12")
        rows.append((EPOCH + n * 10, n % 7, f"/data/{n // 9 % 100}", ret, offset))
        process.io("lseek", rows[-1][2], n * 10, n % 7, ret=ret, offset=offset)
    (tmp_path / "t.pfw").write_bytes(process.end().text())
    assert sql('SELECT ts, dur, file, ret, "offset" FROM events ORDER BY ts', tmp_path) == rows
    packing = sql("SELECT compression FROM pragma_storage_info('stored')", tmp_path)
    assert {("BitPacking",), ("RLE",)} <= set(packing)


def test_a_hash_with_several_meanings(tmp_path, sql, summary):
    def save(pid, *paths):
        process = Process(pid)
        for path in paths:
            process.note("FH", path, "7")
            process.note("FM", "7", path[:2])
        process.add("read", "POSIX", 0, 1, fhash="7", ret=pid).save(tmp_path)

    for pid, path in enumerate(["/a/x", "/b/y", "/a/x"], 1):
        save(pid, path)
    found = sql("SELECT pid, file, mount FROM events ORDER BY pid", tmp_path)
    assert found == [(1, "/a/x", "/a"), (2, "/b/y", "/b"), (3, "/a/x", "/a")]
    assert summary(tmp_path)["problems"] == []

    save(4)
    save(5, "/c/one", "/c/two")
    (unnamed,), (shown,) = sql("SELECT file FROM events WHERE pid > 3 ORDER BY pid", tmp_path)
    (hidden,) = {"/c/one", "/c/two"} - {shown}
    assert unnamed.startswith("(unnamed file")
    assert summary(tmp_path)["problems"] == [
        "No FH record gives the name of 1 file.",
        f"Files share a hash within one trace, and are shown as one: {hidden} as {shown}.",
    ]


def test_similar_names_stay_apart(tmp_path, sql, cli):
    """Each of these families has members with one hash in DuckDB."""
    process, expected = Process(), []
    for n in range(2000):
        name, path = f"layers.{n // 10}.expert{n % 10}", f"/data/{n // 100:02}/img_{n % 100:03}.npz"
        process.note("FH", path, n)
        process.note("FH", None, n)
        process.add("read", "POSIX", 10 * n, 1, fhash=n, ret=1)
        process.add(name, "app", 10 * n + 2, 1).add("step", name, 10 * n + 4, 1)
        expected += [("POSIX", "read", path), ("app", name, None), (name, "step", None)]
    process.save(tmp_path)
    for pid, path in ((1, "/data/01/img_002.npz"), (2, "/data/08/img_007.npz")):
        other = Process(pid)
        other.note("FH", path, "shared")
        other.add("read", "POSIX", 20_000 + pid, 1, fhash="shared", ret=1).save(tmp_path)
        expected.append(("POSIX", "read", path))
    assert sql("SELECT cat, name, file FROM events ORDER BY ts", tmp_path) == expected
    cli("validate", tmp_path)


def test_texts_that_differ_in_any_two_places_have_different_digests(tmp_path, sql):
    query = """WITH texts AS (
            SELECT DISTINCT repeat('x', i) || chr(a::INT) || repeat('x', j - i - 1) || chr(b::INT)
                || repeat('x', 25 - j) AS text
            FROM range(26) t(i), range(26) u(j), range(48, 96) v(a), range(48, 96) w(b) WHERE i < j)
        SELECT count(*), count(DISTINCT digest(text)) FROM texts"""
    assert sql(query, reader().save(tmp_path)) == [(325 * 48 * 48,) * 2]


def text_of(path):
    source = sources.Source(path, 0)
    return b"\n".join(piece.text for piece in sources.read_pieces(source, lambda _: None)), source


@pytest.mark.parametrize("seed", range(3))
def test_a_gzip_member_cut_anywhere_keeps_what_came_before_and_after(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(sources, "READ_BYTES", rng.choice([50, 700, 1 << 16]))
    monkeypatch.setattr(sources, "PIECE_BYTES", rng.choice([300, 5000]))
    first, second = reader(1, reads=400).text(), reader(2, reads=400).text()
    packed = gzip.compress(first)
    for size in [*rng.sample(range(20, len(packed)), 30), len(packed) - 1, len(packed) - 8]:
        tail = rng.choice([b"", gzip.compress(second)])
        (tmp_path / "t").write_bytes(packed[:size] + tail)
        text, source = text_of(tmp_path / "t")
        readable = zlib.decompressobj(31).decompress(packed[:size]).splitlines()[:-1]
        whole = [line for line in text.splitlines() if sources.parse_line(line)]
        assert set(whole) <= set((first + second).splitlines())
        assert set(whole) >= {*readable, *(second.splitlines() if tail else [])}
        assert len(whole) == len(set(whole))
        assert (source.cut_members, source.damaged_members) == (1, 0)


@pytest.mark.parametrize("seed", range(5))
def test_any_line_end_cut_anywhere_ends_one_line_and_a_name_keeps_its_own(seed):
    rng = random.Random(seed)
    lines = [rng.choice([b'{"a":"Icon\r"}', b'{"a":"b\rc"}', b'{"a":{}}']) for _ in range(300)]
    text = b"".join(line + rng.choice([b"\n", b"\r", b"\r\n"]) for line in lines) + b"]"
    cuts = [0, *sorted(rng.sample(range(len(text)), 1000)), len(text)]
    joined = b"".join(sources._with_newlines(text[a:b] for a, b in zip(cuts, cuts[1:])))
    assert joined.replace(b"\r\n", b"\n").split(b"\n") == [*lines, b"]"]


def test_a_damaged_member_is_reported_and_the_next_is_read(tmp_path, cli):
    broken = bytearray(gzip.compress(reader(1).text()))
    broken[-6] ^= 1
    (tmp_path / "t.pfw.gz").write_bytes(broken + gzip.compress(reader(2).text()))
    result = cli("sql", "--csv", "SELECT count(*) FROM events WHERE pid = 2", tmp_path)
    assert result.out.split()[-1] == "20"
    assert "1 gzip member damaged" in result.err


def test_odd_names_survive(tmp_path, sql):
    latin = reader(1, path="/data/caf@\t").text().replace(b"@\\t", b"\xe9\t")
    (tmp_path / "[x]'s *.pfw").write_bytes(latin)
    # Another tracer's hash may equal one of ours.
    other = reader(2, path="/data/x").text().replace(b"/data/x", b"/data/y")
    (tmp_path / "y.pfw").write_bytes(other)
    reader(3, path="/data/x").save(tmp_path)
    assert sql("SELECT DISTINCT pid, file FROM events ORDER BY pid", tmp_path) == [
        (1, "/data/caf\ufffd\t"),
        (2, "/data/y"),
        (3, "/data/x"),
    ]


def test_an_endless_line_is_skipped(tmp_path, cli):
    lines = reader().text().splitlines(keepends=True)
    lines.insert(6, b'{"name":"' + b"x" * (30 << 20) + b'"}\n')
    (tmp_path / "t.pfw").write_bytes(b"".join(lines))
    out = cli("validate", tmp_path, status=1).out
    assert "1 line skipped (line 7)" in out
    assert "20 events" in out


def test_aggregates_of_dftracer_2_0(tmp_path, summary):
    process = Process()
    process.note("FH", "/data/a", digest("/data/a"))
    process.add("write", "POSIX", 0, 0, fhash=digest("/data/a"), count=4, dur_sum=40, ret_sum=400)
    process.add("close", "POSIX", 0, 0, fhash=digest("/data/a"), count=2, dur_sum=10)
    process.add("cpu", "sys", 0, 0, user_pct=3.5)
    for record in process.records[-3:]:
        record["ph"] = "C"
        del record["dur"]
    process.add("end", "dftracer", 1000, 0).save(tmp_path)
    found = summary(tmp_path)
    assert (found["events"], found["bytes_written"], found["call_time_s"]) == (6, 400, 50e-6)
    assert found["files"][0]["latency_s"] == dict(p50=None, p90=None, p99=None, max=None)


@pytest.mark.parametrize(
    "content",
    [b"name,size\na,1\n", b'{"name": "settings"}\n', gzip.compress(b"notes\n"), os.urandom(5000)],
    ids=["csv", "json", "gzip", "binary"],
)
def test_a_file_that_is_no_trace_is_named(tmp_path, cli, content):
    reader().save(tmp_path)
    (tmp_path / "stranger.pfw").write_bytes(content)
    result = cli("summary", tmp_path, status=1)
    assert result.out == ""
    assert f"{tmp_path}/stranger.pfw: not a DFTracer trace" in result.err


def test_missing_input_is_named(tmp_path, cli):
    assert "holds no .pfw" in cli("summary", tmp_path, status=1).err
    assert f"{tmp_path}/x: No such file" in cli("summary", tmp_path / "x", status=1).err


def test_linked_folders_are_read_once(tmp_path, summary):
    traces, elsewhere = tmp_path / "traces", tmp_path / "elsewhere"
    for pid, folder in enumerate((traces, elsewhere), 1):
        folder.mkdir()
        reader(pid).save(folder)
    (traces / "node2").symlink_to(elsewhere)
    (elsewhere / "back").symlink_to(traces)
    found = summary(traces)
    assert (found["trace_files"], found["bytes_read"]) == (2, 4000)


def test_a_cut_trace_is_noticed_when_its_pid_was_used_before(tmp_path, cli):
    reader(1).save(tmp_path)
    later = rewritten(Process(1), lambda r: r.update({"ts": EPOCH + 10**6} if "ts" in r else {}))
    (tmp_path / "later.pfw").write_bytes(later)
    assert "No end record" in cli("validate", tmp_path, status=1).out


def test_a_region_may_have_the_category_of_the_tracer(tmp_path, summary):
    process = Process().add("load", "dftracer", 1, 5, level=1)
    process.events += 1
    found = summary(process.save(tmp_path))
    assert ([row["name"] for row in found["regions"]], found["problems"]) == (["load"], [])
