"""Reads the common lines of a trace many times faster than a JSON parser, with scan.c.

Only schema.sql knows what a line means. It is shown one example of each shape of line, and the
other lines of that shape follow the example. Where it does more than copy values, it gets them all.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import plain
from .classes import ASYNC_LAYERS
from .compiled import Table, library
from .intervals import Columns, Ints

# The columns of `raw` that are copied from a line, in the order of scan.c, and then its own.
COPIED = (
    *("id", "pid", "tid", "ts", "dur", "host", "file", "stack_key", "offset", "ret"),
    *("storage_bytes", "waited", "stdio_bytes"),
)
SHAPE, LINE_START, LINE_END, ARGS_START, ARGS_END, COLUMNS = range(len(COPIED), len(COPIED) + 6)
FIRST_MARK = 1000
SHORTEST_LINE = 48
LONGEST_EXAMPLE = 2048
REMEMBERED_NOTES = 1 << 20
# The records that name a file and its mount.
FILE_TAGS = ("FH", "FM")
# What scan.c tells of a new series.
SERIES_FIELDS = ("series", "segment", "shape", "host", "pid", "tid", "present")


@dataclass(frozen=True)
class Shape:
    """What schema.sql made of an example."""

    # Its row in the table `shapes`, or -1 if its lines are left to schema.sql.
    number: int = -1
    # A bit for each of COPIED that its lines have.
    present: int = 0
    keeps_args: bool = False
    # Its place in FILE_TAGS, or -1.
    tag: int = -1
    # Its lines are plain calls, if their numbers are small enough.
    is_plain: bool = False

    @classmethod
    def of(cls, number: int, row: dict[str, Any]) -> Shape:
        present = {name for mark, name in enumerate(COPIED, FIRST_MARK) if row[name] == mark}
        derived = {name for name in COPIED if row[name] is not None} - present
        if (
            row["kind"] is None
            or row["summed"] is not None
            or "host" not in present
            or derived - ({"dur"} if row["dur"] == 0 else set())
            or (row["layer"] in ("stdio", "mpiio") and "stdio_bytes" not in present)
            # Only their place in the file orders events that have no id.
            or (row["kind"] != "metadata" and "id" not in present)
        ):
            return cls()
        is_note = row["kind"] == "metadata" and row["name"] in FILE_TAGS
        bits = sum(1 << COPIED.index(name) for name in present)
        tag = FILE_TAGS.index(row["name"]) if is_note else -1
        keeps_args, is_syscall = row["args"] is not None, row["layer"] in ("syscall", *ASYNC_LAYERS)
        is_plain = is_syscall and not keeps_args and {"dur", "tid"} <= present
        return cls(number, bits, keeps_args, tag, is_plain and "stdio_bytes" not in present)


@dataclass
class Scanned:
    """The lines of one piece."""

    # How many went to the plain calls, and the series that began among those, by SERIES_FIELDS.
    plain_count: int = 0
    new_series: Ints | None = None
    # The other events that do not keep their args, and those that do. Each has its shape's
    # `number` and `present`, and the columns that any of them has.
    events: tuple[Columns, Columns] = field(default_factory=lambda: ({}, {}))
    # The key of each record in FILE_TAGS. Of those not met lately, the key, tag and args.
    note_keys: NDArray[np.uint64] = field(default_factory=lambda: np.zeros(0, np.uint64))
    new_notes: tuple[NDArray[np.uint64], NDArray[np.int8], list[str]] | None = None
    # The piece with an empty line in the place of each of those, if anything else is left.
    rest: bytes = b""


class _NewSeries(ctypes.Structure):
    _fields_ = (
        ("last", ctypes.POINTER(ctypes.c_uint32)),
        ("rows", ctypes.c_void_p),
        ("count", ctypes.c_size_t),
    )


class Scanner:
    """For one thread. The threads of one load share `met`, which has REMEMBERED_NOTES keys."""

    def __init__(
        self,
        classify: Callable[[Sequence[bytes], Sequence[int]], list[Shape]],
        met: NDArray[np.uint64],
        calls: plain.PlainCalls,
    ) -> None:
        self._native, self._classify, self._met, self._calls = library(), classify, met, calls
        self._state = np.zeros(self._native.scanner_size(), np.uint8)
        self._columns = np.empty((COLUMNS, 0), np.int64)

    def scan(self, text: bytes, segment: int) -> Scanned:
        if self._columns.shape[1] < (capacity := len(text) // SHORTEST_LINE + 1):
            self._columns = np.empty((COLUMNS, (capacity + capacity // 8) | 1), np.int64)
        count = self._native.scan_lines(
            self._state.ctypes.data,
            text,
            len(text),
            self._columns.ctypes.data,
            self._columns.shape[1],
        )
        if not count:
            return Scanned(rest=text)
        lines, examples = self._columns[:, :count], self._examples()
        shapes = self._classify(examples, np.bincount(lines[SHAPE], None, len(examples)).tolist())

        def of_lines(values: Sequence[int], kind: type[Any]) -> NDArray[Any]:
            return np.asarray(np.array(values, kind).take(lines[SHAPE]))

        found = Scanned(
            rest=self._rest(text, lines, of_lines([s.number >= 0 for s in shapes], bool))
        )
        self._take_plain_calls(found, count, shapes, segment)
        lines = lines[:, : count - found.plain_count]
        number = of_lines([shape.number for shape in shapes], np.int32)
        tag = of_lines([shape.tag for shape in shapes], np.int8)
        keeps = of_lines([shape.keeps_args for shape in shapes], bool)
        present = of_lines([shape.present for shape in shapes], np.uint16)
        is_event, notes = (number >= 0) & (tag < 0), np.flatnonzero(tag >= 0)
        for columns, with_args in zip(found.events, (False, True)):
            if not len(rows := np.flatnonzero(is_event & (keeps == with_args))):
                continue
            columns.update(shape=number.take(rows), present=present.take(rows))
            in_any = int(np.bitwise_or.reduce(columns["present"]))
            for place, name in enumerate(COPIED):
                if in_any >> place & 1:
                    columns[name] = lines[place].take(rows)
            if with_args:
                columns["args"] = np.array(self._args(text, lines, rows), object)
        if len(notes):
            starts, ends = lines[ARGS_START].take(notes), lines[ARGS_END].take(notes)
            keys = found.note_keys = np.empty(len(notes), np.uint64)
            self._native.hash_spans(
                text, starts.ctypes.data, ends.ctypes.data, len(notes), keys.ctypes.data
            )
            keys += tag.take(notes).astype(np.uint64)
            # Every process repeats the records of the files that it uses.
            slots = (keys & np.uint64(len(self._met) - 1)).view(np.int64)
            new = np.flatnonzero(self._met.take(slots) != keys)
            self._met[slots] = keys
            found.new_notes = keys[new], tag[notes[new]], self._args(text, lines, notes[new])
        return found

    def _take_plain_calls(
        self, found: Scanned, count: int, shapes: list[Shape], segment: int
    ) -> None:
        """The other lines move up."""
        facts = np.array([(s.number if s.is_plain else -1, s.present) for s in shapes], np.int64)
        if not (in_any := int(np.bitwise_or.reduce(facts[facts[:, 0] >= 0, 1]))):
            return
        columns = {name: np.empty(count, kind) for name, kind in plain.COLUMNS.items()}
        series = np.empty((count, len(SERIES_FIELDS)), np.int64)
        new = _NewSeries(ctypes.pointer(self._calls.last_series), series.ctypes.data, 0)
        found.plain_count = self._native.take_plain_calls(
            *(self._state.ctypes.data, Table.of(self._columns), count, Table.of(facts), segment),
            *(plain.addresses(columns), ctypes.byref(new)),
        )
        if found.plain_count:
            used = {"series", *(name for bit, name in enumerate(COPIED) if in_any >> bit & 1)}
            self._calls.append({k: v[: found.plain_count] for k, v in columns.items() if k in used})
            found.new_series = series[: new.count].copy() if new.count else None

    def _examples(self) -> list[bytes]:
        examples: list[bytes] = []
        out = ctypes.create_string_buffer(LONGEST_EXAMPLE)
        while length := self._native.write_example(self._state.ctypes.data, len(examples), out):
            examples.append(out.raw[:length])
        return examples

    def _join(self, text: bytes, starts: Ints, ends: Ints, separator: bytes) -> NDArray[np.uint8]:
        out = np.empty(int((ends - starts).sum()) + len(starts) * len(separator), np.uint8)
        self._native.join_spans(
            text,
            starts.ctypes.data,
            ends.ctypes.data,
            len(starts),
            separator or b"\0",
            out.ctypes.data,
        )
        return out

    def _args(self, text: bytes, lines: Ints, rows: Ints) -> list[str]:
        joined = self._join(text, lines[ARGS_START].take(rows), lines[ARGS_END].take(rows), b"\n")
        return str(joined.data, "ascii").split("\n")[:-1]

    def _rest(self, text: bytes, lines: Ints, taken: NDArray[np.bool_]) -> bytes:
        starts, ends = lines[LINE_START], lines[LINE_END]
        if not taken.all():
            starts, ends = starts[taken], ends[taken]
        if int(ends.sum() - starts.sum()) + len(ends) == len(text):
            return b""
        return self._join(text, np.append(0, ends), np.append(starts, len(text)), b"").tobytes()
