"""Cuts trace files into pieces of whole lines, whatever state they are in."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, cast

from isal import isal_zlib

from .compiled import library

GzipError = cast("type[Exception]", isal_zlib.error)  # its stub calls it an instance

GZIP_MAGIC = b"\x1f\x8b\x08"
GZIP_FRAMING = 31
READ_BYTES = 1 << 16
TRIAL_BYTES = 1 << 12
PIECE_BYTES = 4 << 20
MAX_LINE_BYTES = 4 << 20
# What may surround a record: DFTracer's brackets, Chrome's commas, a BOM, and a crash's zeros.
PADDING = b"[], \t\r\n\0\xef\xbb\xbf"
# A CR that ends a line by itself. DFTracer writes one raw where a name holds it.
LONE_CR = re.compile(rb"\r(?:(?<=[][}]\r)(?!\n)|(?=[][{]))")
# DFTracer 1.0.15 and 2.0.0 put a `q` after the pid of some metadata records.
STRAY_Q = re.compile(rb'("pid":[0-9]+)q(?=,"tid":[0-9]+,"ph":"M")')
# How files in other formats begin. This only explains a file in which no record was found.
OTHER_FORMATS = {
    rb"\x28\xb5\x2f\xfd": "it is compressed with zstd; unpack it first",
    rb"\xfd7zXZ": "it is compressed with xz; unpack it first",
    rb"BZh": "it is compressed with bzip2; unpack it first",
    rb"PK\x03\x04": "it is a zip archive; unpack it first",
    rb"\xff\xfe|\xfe\xff": "it is UTF-16; convert it to UTF-8",
    rb"\[\s*\{": "a trace has one record a line; jq -c '.[]' makes that of a JSON array",
}


@dataclass
class Source:
    """One input file, and what was wrong with it."""

    path: Path
    size: int
    records: int = 0
    skipped_lines: int = 0
    first_skipped: list[int] = field(default_factory=list)
    cut_members: int = 0
    damaged_members: int = 0
    cut_line: bool = False
    other_format: str | None = None

    def findings(self) -> dict[str, object]:
        """What reading it has shown, as plain data."""
        return {name: value for name, value in vars(self).items() if name not in ("path", "size")}


@dataclass
class Piece:
    """Whole lines of one segment. A segment is what one process wrote, from its HH record on."""

    text: bytes
    first_line: int
    begins_segment: bool


def _find(text: bytes, word: bytes, start: int = 0) -> int:
    return int(library().find_rare(text, len(text), start, word))


def _begins_trace_member(data: bytes) -> bool:
    """Tells a real gzip header from the same three bytes inside compressed data."""
    try:
        text = isal_zlib.decompressobj(GZIP_FRAMING).decompress(data, 64)
    except GzipError:
        return False
    return text.lstrip(PADDING).startswith(b'{"')


def _blocks(file: BinaryIO, advance: Callable[[int], None]) -> Iterator[tuple[bytes, bool]]:
    """Yields the file's bytes, cut before each gzip member, and whether a member begins there."""
    data, at_member, more = b"", False, b"first"
    while more:
        more = file.read(READ_BYTES)
        advance(len(more))
        data += more
        limit = max(len(data) - TRIAL_BYTES, 0) if more else len(data)
        start, at = 0, _find(data, GZIP_MAGIC)
        while 0 <= at < limit:
            if _begins_trace_member(data[at : at + TRIAL_BYTES]):
                if at > start:
                    yield data[start:at], at_member
                start, at_member = at, True
            at = _find(data, GZIP_MAGIC, at + 1)
        if limit > start:
            yield data[start:limit], at_member
            at_member = False
        data = data[limit:]


def _text(source: Source, file: BinaryIO, advance: Callable[[int], None]) -> Iterator[bytes]:
    """Yields the text of any sequence of plain text and whole, cut or damaged gzip members.

    A cut member must not be fed the member that `cat` put after it: that decodes to plausible text.
    """
    member, damaged, held = None, False, b""
    for block, at_member in _blocks(file, advance):
        block, held = held + block, b""
        if at_member:
            if member or damaged:
                source.cut_members += not damaged
                yield b"\n"
            member, damaged = None, False
            block = block[block.find(GZIP_MAGIC) :]
        while block and not damaged:
            if member is None and not block.startswith(GZIP_MAGIC):
                if GZIP_MAGIC.startswith(block):
                    held = block
                else:
                    yield block
                break
            member = member or isal_zlib.decompressobj(GZIP_FRAMING)
            try:
                yield member.decompress(block)
            except GzipError:
                source.damaged_members += 1
                damaged = True
            block = member.unused_data
            if member.eof:
                member = None
    source.cut_members += bool(member or held) and not damaged


def _with_newlines(texts: Iterable[bytes]) -> Iterator[bytes]:
    held = b""
    for text in texts:
        if held or b"\r" in text:
            # What follows a CR decides what it is.
            text = held + text
            cut = max(len(text) - 2, 0) if text.endswith(b"\r") else len(text)
            text, held = LONE_CR.sub(b"\n", text)[:cut], text[cut:]
        yield text
    yield held


def _whole_lines(texts: Iterable[bytes]) -> Iterator[bytes]:
    parts: list[bytes] = []
    size, overlong = 0, False
    for text in texts:
        if overlong:
            if (end := text.find(b"\n")) < 0:
                continue
            text, overlong = text[end:], False
        parts.append(text)
        size += len(text)
        if size >= PIECE_BYTES:
            rest = b""
            while parts and b"\n" not in parts[-1]:
                rest = parts.pop() + rest
            if parts:
                whole, newline, begun = parts.pop().rpartition(b"\n")
                rest = begun + rest
                yield b"".join([*parts, whole, newline])
            if len(rest) > MAX_LINE_BYTES:
                rest, overlong = b"overlong", True
            parts, size = [rest], len(rest)
    yield b"".join(parts)


def _segment_starts(text: bytes) -> Iterator[int]:
    """Finds HH records, also where `cat` glued one to a bracket or to a cut line."""
    at = 0
    while (at := _find(text, b"HH", at)) >= 0:
        end = text.find(b"\n", at)
        end = len(text) if end < 0 else end
        if (mark := text.find(b'"HH"', max(at - 1, 0), end)) >= 0:
            start = text.rfind(b"{", 0, mark)
            record = parse_line(text[start:end])
            if record and record.get("name") == "HH" and record.get("ph") in ("M", 4):
                yield start
        at = end


def read_pieces(source: Source, advance: Callable[[int], None]) -> Iterator[Piece]:
    line, begins = 1, True
    with source.path.open("rb") as file:
        head = file.peek()
        source.other_format = next(
            (advice for magic, advice in OTHER_FORMATS.items() if re.match(magic, head)), None
        )
        for text in _whole_lines(_with_newlines(_text(source, file, advance))):
            cuts = [0, *_segment_starts(text), len(text)]
            for index, (start, end) in enumerate(zip(cuts, cuts[1:])):
                begins = begins or index > 0
                lines = text[start:end]
                if kept := lines if lines.endswith(b"}\n") else lines.rstrip(PADDING):
                    yield Piece(kept, line, begins)
                    begins = False
                line += library().count_lines(lines, len(lines))
    last = text[text.rfind(b"\n") + 1 :].strip(PADDING)
    source.cut_line = b'{"'.startswith(last[:2]) and bool(last) and not parse_line(last)


def parse_line(line: bytes) -> dict[str, object] | None:
    """Reads one record leniently: DFTracer writes control characters and any encoding raw."""
    line = line.strip(PADDING)
    # Some 1.x traces end args with a comma.
    if line.endswith(b",}}"):
        line = line[:-3] + b"}}"
    if b'q,"tid"' in line:
        line = STRAY_Q.sub(rb"\1", line)
    try:
        record = json.loads(line.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def repair(text: bytes, first_line: int) -> bytes:
    """Rewrites lines as strict JSON with their numbers. A line past help keeps only its number."""
    records = []
    for number, line in enumerate(text.split(b"\n"), first_line):
        if line.strip(PADDING):
            record = parse_line(line) if len(line) <= MAX_LINE_BYTES else None
            records.append(json.dumps({**(record or {}), "line": number}, ensure_ascii=False))
    return "\n".join(records).encode(errors="replace")
