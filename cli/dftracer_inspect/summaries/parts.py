"""Reads one summary file. Its owner may have put anything there, so every field is checked."""

from __future__ import annotations

import json
import os
import re
import stat
from dataclasses import dataclass
from typing import Any, BinaryIO

from isal import isal_zlib

from ..sources import GZIP_FRAMING, GZIP_MAGIC, PADDING, GzipError

Row = dict[str, Any]

FORMAT = 1
# The daemon keeps a summary under 1 MB.
MOST_BYTES = 4 << 20
# An ordinary trace may be large, and is told from a summary by this much of it.
HEAD_BYTES = 4096
OPS = ("read", "write", "metadata", "sync", "other", "mapped")

NOT_A_SUMMARY = "not a summary"
CUT = "cut short before its totals end"
CUT_LATE = "cut short after its totals"
DAMAGED = "damaged"
JOINED = "several summaries joined in one file"
TOO_LARGE = "larger than any summary"
TOO_NEW = "written in a newer format"
IRREGULAR = "not a regular file"

_HEADER = re.compile(rb'\n\{"name": ?"summary", ?"cat": ?"dftracer"')
_KIND = re.compile(rb'\{"name": ?"(\w+)"')
_END = re.compile(rb'\{(?:"id": ?\d+, ?)?"name": ?"end"')
_LOCK_US = re.compile(rb'\n\{"name": ?"(?:flock|fcntl)",[^\n]*"dur_sum": ?(\d{1,19})')
_COUNTS = ("calls", "errors", "bytes", "ns", "async_ns", "max_ns")
_SERIES = ("latencies", "sizes", "calls_over_time", "bytes_over_time", "ns_over_time")
_LONGEST_SERIES = 64
# For each kind of line: its texts beside `name` and `value`, and its amounts.
_FIELDS = {
    "summary": (
        ("host", "user", "partition", "job_name"),
        (
            *("uid", "start_us", "end_us", "complete", "first_interval_us", "interval_s"),
            *("lost_events", "left_out_processes", "unsupported_calls", "gap_ns", "summary_format"),
        ),
    ),
    "summary_mount": (("fstype",), _COUNTS),
    "summary_program": ((), ("processes", "process_ns", "calls", "bytes", "io_ns", "most_io_ns")),
    "summary_threads": ((), ("threads", "running_ns", "runnable_ns", "sleeping_ns")),
    "summary_folder": (("mount",), (*_COUNTS, "subfolders", "partial")),
    "summary_file": (
        ("mount",),
        ("calls", "errors", "bytes_read", "bytes_written", "ns", "partial"),
    ),
    "summary_call": (
        ("mount", "program"),
        ("pid", "tid", "start_us", "ns", "bytes", "errno", "unfinished"),
    ),
}
_TOTALS = tuple(_FIELDS)[:4]


class Unusable(Exception):
    """Its text is the reason."""


@dataclass
class Part:
    """What one node recorded of a job, over one stretch of time."""

    path: str
    header: Row
    mounts: list[Row]
    programs: list[Row]
    threads: list[Row]
    folders: list[Row]
    files: list[Row]
    slow_calls: list[Row]
    is_cut: bool
    # The uid of the file itself.
    owner: int
    # The part of the time in metadata calls that went on file locks. 0 unless it is read in full.
    lock_ns: int = 0

    @property
    def length_ns(self) -> int:
        """The time for which it recorded."""
        header = self.header
        return int(max(0, 1000 * (header["end_us"] - header["start_us"]) - header["gap_ns"]))


def _unpack(data: bytes, most: int) -> tuple[bytes, bool]:
    """Up to `most` bytes of the text, and whether its last gzip member is whole."""
    if not data.startswith(GZIP_MAGIC):
        return data[:most], True
    texts, room = [], most
    while data.startswith(GZIP_MAGIC) and room > 0:
        member = isal_zlib.decompressobj(GZIP_FRAMING)
        try:
            texts.append(member.decompress(data, room))
        except GzipError:
            raise Unusable(DAMAGED) from None
        if not member.eof:
            return b"".join(texts), False
        data, room = member.unused_data, room - len(texts[-1])
    return b"".join(texts), not data


def _begins_summary(head: bytes) -> bool:
    return bool(_HEADER.search(_unpack(head, HEAD_BYTES)[0]))


def _open(path: str, follow: bool) -> BinaryIO:
    # To open a FIFO would otherwise wait for a writer.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW))
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise Unusable(IRREGULAR)
    return open(descriptor, "rb")


def _head(path: os.PathLike[str]) -> bytes:
    """What cannot be read is left to the reader, which says why. A pipe is not touched."""
    try:
        if not os.path.isfile(path):
            return b""
        with _open(os.fspath(path), follow=True) as file:
            return _unpack(file.read(HEAD_BYTES), HEAD_BYTES)[0]
    except (OSError, Unusable):
        return b""


def is_summary(path: os.PathLike[str]) -> bool:
    return bool(_HEADER.search(_head(path)))


def is_trace(path: os.PathLike[str]) -> bool:
    """For a file that is no summary: whether it has records past where a summary's header is."""
    return sum(b'"ph"' in line for line in _head(path).split(b"\n")[:-1]) > 1


def _text_of(path: str, follow: bool) -> tuple[bytes, bool, int]:
    """The text, whether it is whole, and the file's owner."""
    try:
        with _open(path, follow) as file:
            head = file.read(HEAD_BYTES)
            if not _begins_summary(head):
                text, is_whole = _unpack(head, HEAD_BYTES)
                is_stub = len(head) < HEAD_BYTES and text.count(b"\n") < 2
                is_stub &= not is_whole or b'{"name":"HH"'.startswith(text[:12])
                raise Unusable(CUT if is_stub else NOT_A_SUMMARY)
            status = os.fstat(file.fileno())
            data = head + file.read(min(status.st_size, MOST_BYTES))
    except OSError as error:
        raise Unusable((error.strerror or str(error)).lower()) from None
    text, is_whole = _unpack(data, MOST_BYTES + 1)
    if max(len(text), len(data)) > MOST_BYTES:
        raise Unusable(TOO_LARGE)
    return text, is_whole, status.st_uid


def _is_amount(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 64


def _row(kind: str, line: bytes, with_series: bool) -> Row:
    texts, amounts = _FIELDS[kind]
    try:
        args = json.loads(line)["args"]
        row = {key: args.get(key, "") for key in ("name", "value", *texts)}
        is_sound = all(type(text) is str for text in row.values())
        for key in amounts:
            row[key] = args.get(key, 0)
            is_sound &= _is_amount(row[key])
        for key in _SERIES if with_series and "max_ns" in amounts else ():
            row[key] = args.get(key, [])
            is_sound &= type(row[key]) is list and len(row[key]) <= _LONGEST_SERIES
            is_sound &= all(map(_is_amount, row[key]))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Unusable(DAMAGED) from None
    if kind == "summary" and is_sound and row["summary_format"] > FORMAT:
        raise Unusable(TOO_NEW)
    if not is_sound or ("max_ns" in amounts and row["value"] not in OPS):
        raise Unusable(DAMAGED)
    if kind == "summary_threads" and "runnable_ns" not in args:
        row["runnable_ns"] = None
    return row


def read_part(path: str, *, in_full: bool, follow: bool = False) -> Part:
    """Without `in_full` only the totals are parsed. They come first."""
    text, is_whole, owner = _text_of(path, follow)
    header = _HEADER.search(text)
    assert header
    if _HEADER.search(text, header.end()):
        raise Unusable(JOINED)
    rows: dict[str, list[Row]] = {kind: [] for kind in _FIELDS}
    at, has_totals = header.start() + 1, False
    while (end := text.find(b"\n", at)) >= 0:
        found = _KIND.match(text, at)
        kind = found[1].decode() if found else ""
        has_totals |= kind not in _TOTALS and (kind in _FIELDS or not kind.startswith("summary"))
        if not kind.startswith("summary") or (has_totals and not in_full):
            break
        if kind in _FIELDS:
            rows[kind].append(_row(kind, text[at:end], in_full))
        at = end + 1
    if not has_totals:
        raise Unusable(CUT)
    if len(rows["summary"]) != 1:
        raise Unusable(DAMAGED)
    last = text[text.rfind(b"\n", 0, -1) + 1 :]
    is_whole &= last.endswith(b"\n")
    if rows["summary"][0]["complete"]:
        is_whole &= bool(_END.match(last.lstrip(PADDING)))
    (first,), mounts, programs, threads, folders, files, calls = rows.values()
    part = Part(path, first, mounts, programs, threads, folders, files, calls, not is_whole, owner)
    if in_full:
        metadata_ns = sum(row["ns"] for row in mounts if row["value"] == "metadata")
        part.lock_ns = min(metadata_ns, 1000 * sum(map(int, _LOCK_US.findall(text))))
    return part
