"""The scanner gives what DuckDB's JSON reader does, for any line."""

import json
import random

import pytest
from dftracer_inspect import engine, loader, plain, sources
from dftracer_inspect.queries import may_read_args
from pfw import Process, digest

NAMES = {
    "POSIX": ["read", "open", "rename", "flock", "exit"],
    "STDIO": ["fread", "fgetc", "fscanf", "fopen"],
    "MMAP": ["page_in", "major_fault"],
    "MPIIO": ["MPI_File_write"],
    "HDF5": ["H5Dread"],
    "WAIT": ["sleep", "thread"],
    "SAMPLE": ["sample"],
    "dftracer": ["lost", "FH", "FM", "SH"],
    "app": ["step", "caf\u00e9", 'a"b'],
}
NUMBERS = [0, 1, -1, 7, 1009, 4096, 0x4C000405, 10**18, 2**63 - 1, -(2**63), 2**64]
ODD = [None, True, "5", "", 1.5, [1], {"a": 1}]
ARGS = {
    **dict.fromkeys(("ret", "offset", "bytes", "storage_bytes", "waited", "level"), NUMBERS),
    **dict.fromkeys(("count", "size", "datatype", "p_idx", "dft_cnt", "dur_sum"), NUMBERS),
    **dict.fromkeys(("fhash", "stack_hash", "value"), [digest("a"), "f" * 16, "F" * 16, "7", 7]),
    **dict.fromkeys(("unfinished", "filter_uncertain", "result_uncertain"), [0, 1, True]),
    "via": ["io_uring", "aio", "other"],
    "name": ["/data/a", "/data/b", digest("a")],
    "fname": ["/data/c"],
}
TABLES = {
    "raw": """SELECT * EXCLUDE (piece, spelling, name_key, place, is_plain) FROM raw
        JOIN spellings USING (name_key, kind)
        WHERE NOT (kind = 'metadata' AND name IN ('FH', 'FM'))""",
    "files": """SELECT DISTINCT segment, tag, name, value, fstype
        FROM file_note_uses JOIN file_note_texts USING (text_key)""",
    "notes": "FROM notes",
    "seen": "FROM seen",
}


def random_line(rng):
    cat = rng.choice(list(NAMES))
    process = Process()
    keys = [key for key in ARGS if rng.random() < (0.6 if key in ("ret", "fhash") else 0.08)]
    process.add(rng.choice(NAMES[cat]), cat, rng.randrange(999), rng.randrange(99))
    record = process.records[-1]
    record["args"].update({k: rng.choice(ODD if rng.random() < 0.05 else ARGS[k]) for k in keys})
    record["ph"] = "M" if record["name"].isupper() else rng.choice(["X"] * 9 + [1, "C", "A", "B"])
    if rng.random() < 0.1:
        record[rng.choice(["id", "pid", "tid", "ts", "dur", "type"])] = rng.choice(NUMBERS + ODD)
    if rng.random() < 0.1:
        del record[rng.choice(list(record))]
    line = json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode()
    # Lines of one shape, of which some are damaged.
    lines = [line, line.replace(b"1", b"2"), line.replace(b"7", b"0")]
    at = rng.randrange(len(line))
    junk = rng.choice([b"", b'"', b"\\", b"-", b"0", b" ", b"}", b",", b"\xff", b"\0", b',"ret":3'])
    return [*lines, line[:at] + junk + line[at + rng.randrange(2) :]]


def load(path, keep_args, scan):
    source, folder = sources.Source(path, 1), path.parent / str(scan)
    folder.mkdir()
    with engine.connect(folder, None, 1 << 30, 1) as db:
        db.execute(engine.schema())
        loader.Loader(db, folder, plain.PlainCalls(folder), keep_args).load(
            [(0, source)], 1, scan, lambda _: None
        )
        tables = {k: sorted(map(repr, db.execute(q).fetchall())) for k, q in TABLES.items()}
        ((scanned,),) = db.execute("SELECT count(*) FROM raw WHERE piece % 3 = 0").fetchall()
    return {**tables, **source.findings()}, scanned


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 30))]
)
def test_any_line_reads_as_it_does_without_the_scanner(tmp_path, as_large, seed):
    rng, path = random.Random(seed), tmp_path / "trace"
    lines = [line for _ in range(1000) for line in random_line(rng)]
    # A piece has room for a few hundred shapes.
    for at in range(0, len(lines), 400):
        lines[at] = Process().lines()[0].encode()
    path.write_bytes(b"\n".join(lines))
    (found, scanned), (expected, _) = (load(path, seed % 2 == 1, scan) for scan in (True, False))
    assert scanned > 300
    for table in expected:
        assert found[table] == expected[table], table


def test_args_are_left_out_only_for_a_query_that_cannot_see_them():
    assert not may_read_args("SELECT file, count(*), sum(size) FROM events GROUP BY file")
    for query in (
        "SELECT ARGS FROM events",
        "FROM events",
        "SELECT e FROM events e",
        "SELECT events FROM events",
        "SELECT e.to_json() FROM events e",
        "SELECT #21 FROM events",
        "SELECT COLUMNS('a.gs') FROM events",
        "SELECT b FROM events e(a, b)",
        "SELECT count(*) FROM events a NATURAL JOIN events b",
        "SELECT pid FROM query_table('events')",
        "SELECT pid FROM waits, raw",
        "SUMMARIZE events",
        "COPY events TO 'x.csv'",
    ):
        assert may_read_args(query), query
