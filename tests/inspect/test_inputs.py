"""Which files of a folder are read, and what is said of the rest."""

import bz2
import json
import lzma
import os

import pytest
from pfw import reader


def test_the_hidden_traces_of_dlio_are_read(tmp_path, summary):
    for rank in range(2):
        (tmp_path / f".trace-{rank}-of-2.pfw").write_bytes(reader(rank + 1).text())
    (tmp_path / ".dftindex").mkdir()
    for clutter in ("._.trace-0-of-2.pfw", ".DS_Store", "t.pfw.gz.zindex", "t.pfw.gz.idx"):
        (tmp_path / clutter).write_bytes(b"\0\5\26\7")
    found = summary(tmp_path)
    assert (found["trace_files"], found["bytes_read"], found["notes"]) == (2, 4000, [])


def test_whatever_is_skipped_is_named_with_the_reason(tmp_path, summary, cli):
    (tmp_path / ".snapshot").mkdir()
    reader(1).save(tmp_path / ".snapshot")
    (tmp_path / "t.pfw.1").write_bytes(reader(2).text())
    (tmp_path / "node2").symlink_to("unmounted")
    os.mkfifo(tmp_path / "pipe.pfw")
    reasons = {
        ".snapshot": "a hidden folder is read only when it is given by name",
        "node2": "a link to something that is not there",
        "pipe.pfw": "not a regular file",
        "t.pfw.1": "in a folder, only names that end in .pfw or .pfw.gz are read",
    }
    notes = [f"Skipped {tmp_path / name}: {reason}." for name, reason in reasons.items()]
    assert " ".join(notes) in cli("summary", tmp_path, status=1).err

    reader(3).save(tmp_path)
    found = summary(tmp_path)
    assert (found["bytes_read"], found["notes"]) == (2000, notes)
    assert found["skipped_inputs"] == [
        {"path": str(tmp_path / name), "reason": reason} for name, reason in reasons.items()
    ]
    assert cli("sql", "SELECT 1", tmp_path).err.splitlines() == [f"Note: {n}" for n in notes]

    found = summary(tmp_path, tmp_path / ".snapshot", tmp_path / "t.pfw.1")
    assert (found["bytes_read"], found["notes"]) == (6000, notes[1:3])


@pytest.mark.parametrize(
    "pack, cause",
    [
        (bz2.compress, "it is compressed with bzip2"),
        (lzma.compress, "it is compressed with xz"),
        (lambda text: text.decode().encode("utf-16"), "it is UTF-16"),
        (
            lambda _: json.dumps(reader().records, indent=2).encode(),
            "a trace has one record a line",
        ),
        (lambda text: b"", "it is empty"),
    ],
    ids=["bzip2", "xz", "utf-16", "indented array", "empty"],
)
def test_a_trace_that_cannot_be_read_names_the_cause(tmp_path, cli, pack, cause):
    (tmp_path / "t.pfw").write_bytes(pack(reader().text()))
    assert f"t.pfw: not a DFTracer trace ({cause}" in cli("summary", tmp_path, status=1).err
