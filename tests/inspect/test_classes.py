"""The classes of calls and the layers follow the daemon's tables."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import dftracer_inspect
from pfw import Process, digest
from support.tracer import ROOT

TABLES = ("bpf/syscall_table.h", "bpf/layer_table.h", "lib/stdio/functions.h")
NAMES_BY_OP = {
    "read": "read pread readv preadv",
    "write": "write pwrite writev pwritev",
    "sync": "fsync fdatasync sync msync",
    "metadata": "open close lseek stat readdir flock fcntl rename getxattr name_to_handle_at",
    "other": "mmap fallocate posix_fadvise readahead ioctl dup dup2",
    None: "fork exec exit",
}
OF_OTHER_TOOLS = {"pread64": "read", "sendfile": "write", "lockf": "metadata", "waitpid": None}


def ops_of(names, folder: Path, sql) -> dict:
    process = Process()
    for at, name in enumerate(names):
        process.io(name, "/data/a", at, 1, ret=1)
    return dict(sql("SELECT name, op FROM events", process.save(folder)))


def test_calls_have_the_classes_that_users_know(tmp_path, sql):
    expected = {name: op for op, names in NAMES_BY_OP.items() for name in names.split()}
    expected.update(OF_OTHER_TOOLS)
    assert ops_of(expected, tmp_path, sql) == expected


def test_every_row_has_the_class_of_its_name(tmp_path, sql):
    lines = re.findall(r"^SYSCALL\((.*)", (ROOT / TABLES[0]).read_text(), re.MULTILINE)
    rows = [[column.strip() for column in line.split(",")] for line in lines]
    found = ops_of({row[3] for row in rows}, tmp_path, sql)
    assert len(rows) > 90
    assert [(found[row[3]] or "process").upper() for row in rows] == [row[5] for row in rows]


def test_a_new_syscall_or_layer_needs_only_its_row(tmp_path):
    package = Path(dftracer_inspect.__file__).parent
    shutil.copytree(package, tmp_path / "cli" / package.name, ignore=lambda *_: ["writer"])
    added = (
        "SYSCALL(slurp, 900, 900, slurp, READ, READ, FD, SKIP, COUNT)",
        'LAYER(ZARR, zarr, "ZARR", BY_PRELOAD, "")\nLAYER(RING, ring, "POSIX", WITH_IO, "")',
        "",
    )
    for table, rows in zip(TABLES, added):
        (tmp_path / table).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / table).write_text((ROOT / table).read_text() + rows)
    process = Process()
    process.io("slurp", "/data/a", 10, 10, ret=4096)
    process.add("get", "ZARR", 5, 20, fhash=digest("/data/a"), ret=0, bytes=4000)
    process.add("load", "ZARR", 0, 30, level=1)
    for start in (100, 110):
        process.io("pread", "/data/a", start, 30, ret=100, via="ring")
    process.save(tmp_path)

    def inspect(*arguments: str) -> str:
        command = [sys.executable, "-m", package.name, *arguments, tmp_path]
        return subprocess.check_output(command, cwd=tmp_path / "cli", text=True)

    found = json.loads(inspect("summary", "--json"))
    assert [(row["layer"], row["calls"], row["bytes"]) for row in found["layers"]] == [
        ("syscall", 1, 4096),
        ("zarr", 1, 4000),
        ("ring", 2, 200),
    ]
    assert (found["bytes_read"], found["io_time_s"], found["problems"]) == (4296, 50e-6, [])
    assert found["processes"][0]["queue_depth"]["max"] == 2
    assert {row["name"]: row["bytes_read"] for row in found["regions"]}["load"] == 4096
    kinds = inspect("sql", "--csv", "SELECT kind FROM events WHERE cat = 'ZARR' ORDER BY ts")
    assert kinds.split() == ["kind", "region", "zarr"]
