"""A name from a trace stays text, in a spreadsheet and in a terminal."""

import csv
import io
import os
import pty
import subprocess
import sys

import pytest
from dftracer_inspect.units import printable
from pfw import Process

FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1", "-1+1"]
HARMLESS = ["/data/=1", "a\r=1", "a\n=1", 'a",=1', "-12", "-1.5e-05", "it's"]
NASTY = "\x1b]0;x\x07\x9b2J\u202e\u2066\u200f\u061c\u2028"


def test_no_cell_of_a_csv_is_a_formula(tmp_path, cli, sql):
    process, names = Process(), FORMULAS + HARMLESS
    for number, name in enumerate(names):
        process.io("open", name, number, 1, ret=-1)
    path = process.save(tmp_path)
    query = 'SELECT file AS "=file", ret FROM events ORDER BY ts'
    rows = csv.reader(io.StringIO(cli("sql", "--csv", query, path).out, newline=""))
    assert list(rows) == [
        ["'=file", "ret"],
        *(["'" + name, "-1"] for name in FORMULAS),
        *([name, "-1"] for name in HARMLESS),
    ]
    assert [name for name, _ in sql(query, path)] == names


def in_terminal(*arguments):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "dftracer_inspect", *arguments]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs), open(ours, "rb", 0) as screen:
        os.close(theirs)
        shown = b""
        # Linux ends a terminal's output with EIO.
        with pytest.raises(OSError):
            while True:
                shown += screen.read(4096)
    return shown.decode().replace("\r\n", "\n")


@pytest.mark.parametrize(
    "command",
    [
        ["summary"],
        ["summary", "--json"],
        ["validate"],
        ["sql", "FROM events"],
        ["sql", "--csv", "FROM events"],
        ["sql", "--json", "FROM events"],
        ["sql", "SELECT file::INTEGER FROM events"],
        ["timeline", "--cat", "none", "-o", "/dev/null"],
        ["summary", f"--{NASTY}"],
    ],
    ids=lambda command: printable(" ".join(command)),
)
def test_no_command_lets_a_name_drive_the_terminal(tmp_path, command):
    process = Process(host=NASTY, app=NASTY)
    process.note("CM", "job_id", NASTY)
    for number in range(200):
        process.io("read", f"/{NASTY}/a", number, 1, ret=1, offset=0, mount=f"/{NASTY}")
    process.add(NASTY, NASTY, 0, 200).end(lost=1).save(tmp_path)
    (tmp_path / f"{NASTY}.txt").touch()
    shown = in_terminal(*command, "-q", tmp_path)
    assert "\\u202e" in shown
    assert shown.replace("\n", "").isprintable()
