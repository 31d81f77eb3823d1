"""Reads trace files into the tables of schema.sql. No file needs another for this."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import Empty, Queue
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from . import InspectError, engine
from .intervals import Columns
from .plain import OPTIONAL, PlainCalls
from .scanner import COPIED, FILE_TAGS, REMEMBERED_NOTES, SERIES_FIELDS, Scanned, Scanner, Shape
from .sources import PIECE_BYTES, Source, read_pieces, repair
from .units import some

BATCH_BYTES = 128 << 20
BATCH_PIECES = 512
BATCH_ROWS = 2 * 122_880
LINES_NAMED = 5
MOST_SHAPES = 20_000
# To ask about new shapes takes as long as to parse this many lines.
LINES_PER_LESSON = 10_000
MOST_READERS = 8
# Enough for the readers to go on during an insert.
WAITING_PIECES = 40
# A segment's number is that of its source, followed by this many bits.
SEGMENT_BITS = 32
# A source and its number among all those of the command.
Numbered = tuple[int, Source]

_EVENTS = """
INSERT INTO stored BY NAME SELECT given.* EXCLUDE (shape), name_key, kind, layer, our_stdio
FROM given LEFT JOIN shapes USING (shape)
"""
_HAS = [f"present & {1 << COPIED.index(name)} > 0 AS has_{name}" for name in OPTIONAL]
_SERIES = f"""
INSERT INTO series BY NAME
SELECT given.* EXCLUDE (shape, present), name_key, layer, {", ".join(_HAS)}
FROM given JOIN shapes USING (shape)
"""
_NOTES = f"""
INSERT INTO file_note_texts SELECT key, {list(FILE_TAGS)}[tag + 1], unnest(note_of(args)) FROM given
"""
_EXAMPLES = """
SELECT piece, lines.* EXCLUDE (piece), spelling ->> 0 AS cat, spelling ->> 1 AS name
FROM read_lines(?, ?) lines
"""


@dataclass
class _Piece:
    source: Source
    segment: int
    first_line: int
    size: int
    lines: Scanned
    number: int = 0


@dataclass
class _Batch:
    """What waits to be inserted, with the piece that each part is from."""

    parts: list[tuple[_Piece, Any]] = field(default_factory=list)
    rows: int = 0
    size: int = 0

    def add(self, piece: _Piece, part: Any, rows: int, size: int) -> bool:
        """Whether the batch is now full."""
        self.parts.append((piece, part))
        self.rows += rows
        self.size += size
        return self.rows >= BATCH_ROWS or self.size >= BATCH_BYTES // 2

    def take(self) -> list[tuple[_Piece, Any]]:
        parts, self.parts, self.rows, self.size = self.parts, [], 0, 0
        return parts


class _Shapes:
    """Asks schema.sql about each new shape of line, in a database of its own."""

    def __init__(self, folder: Path, keep_args: bool) -> None:
        self._folder, self._keep_args = folder, keep_args
        self._known: dict[bytes, Shape] = {}
        self._left = 0
        self._lock = threading.Lock()
        self._db = engine.connect(folder, None, 1 << 30, 1)
        self._db.execute(engine.schema())
        # Those that the table `shapes` still lacks.
        self.unsaved: Queue[tuple[Any, ...]] = Queue()

    def close(self) -> None:
        self._db.close()

    def of(self, examples: Sequence[bytes], counts: Sequence[int]) -> list[Shape]:
        """`counts` are the lines of each shape. Until it is learnt, they are left to DuckDB."""
        if any(example not in self._known for example in examples):
            with self._lock:
                new = {text: n for text, n in zip(examples, counts) if text not in self._known}
                self._left += sum(new.values())
                if new and self._left >= LINES_PER_LESSON and len(self._known) < MOST_SHAPES:
                    self._left = 0
                    self._learn(list(new))
        return [self._known.get(example) or Shape() for example in examples]

    def _learn(self, examples: list[bytes]) -> None:
        path = self._folder / "examples.json"
        path.write_bytes(b"\n".join(examples))
        # One thread keeps the order of the lines.
        rows = engine.rows(self._db, _EXAMPLES, [str(path)], self._keep_args)
        for example, row in zip(examples, rows):
            shape = Shape.of(len(self._known), row) if len(rows) == len(examples) else Shape()
            if shape.number >= 0:
                facts = ("name_key", "kind", "layer", "our_stdio", "cat", "name")
                self.unsaved.put((shape.number, *(row[name] for name in facts)))
            self._known[example] = shape


class Loader:
    def __init__(
        self, db: DuckDBPyConnection, folder: Path, plain: PlainCalls, keep_args: bool
    ) -> None:
        self._db, self._folder, self._plain, self._keep_args = db, folder, plain, keep_args
        self._shapes: _Shapes | None = None
        self._met = np.zeros(REMEMBERED_NOTES, np.uint64)
        self._piece_count = 0
        # Apart, most blocks of `stored` hold only calls or none, and a query can skip them.
        self._events, self._notes, self._series = (_Batch(), _Batch()), _Batch(), _Batch()
        self._staged: list[_Piece] = []
        self._staged_bytes = 0
        # A small first batch teaches DuckDB most names.
        self._staged_limit = PIECE_BYTES

    def load(
        self, sources: Sequence[Numbered], threads: int, scan: bool, advance: Callable[[int], None]
    ) -> None:
        """Also notes in each source what was found there. Without `scan`, DuckDB reads all."""
        # In one transaction and in any order, each thread writes its rows once, with no log.
        self._db.execute("SET preserve_insertion_order = false; BEGIN")
        if scan:
            self._shapes = _Shapes(self._folder, self._keep_args)
        try:
            with closing(self._read(sources, threads, advance)) as pieces:
                for piece in pieces:
                    self._add(piece)
            for batch in self._events:
                self._insert_events(batch.take())
            self._insert_notes(self._notes.take())
            self._insert_series(self._series.take())
            self._insert_staged()
        finally:
            if self._shapes:
                self._shapes.close()
        self._db.execute("COMMIT; RESET preserve_insertion_order")
        for staged in self._folder.glob("*.json"):
            staged.unlink()
        self._plain.finish(self._db)
        self._db.execute(engine.resource("by_file.sql") + engine.resource("seen.sql"))

    def _read(
        self, sources: Sequence[Numbered], threads: int, advance: Callable[[int], None]
    ) -> Any:
        """Yields the pieces of each source in order, and those of several sources mixed."""
        waiting, stop = iter(list(sources)), threading.Event()
        readers = min(threads, len(sources), MOST_READERS)
        pieces: Queue[_Piece | BaseException | None] = Queue(WAITING_PIECES)

        def read() -> None:
            try:
                for piece in self._pieces(waiting, advance):
                    pieces.put(piece)
                    if stop.is_set():
                        break
                pieces.put(None)
            except BaseException as error:
                pieces.put(error)

        with ThreadPoolExecutor(readers) as pool:
            running = []
            try:
                for _ in range(readers):
                    running.append(pool.submit(read))
                for _ in running:
                    while piece := pieces.get():
                        if isinstance(piece, BaseException):
                            raise piece
                        yield piece
            finally:
                stop.set()
                while not all(reader.done() for reader in running):
                    with suppress(Empty):
                        pieces.get(timeout=0.002)

    def _pieces(
        self, sources: Iterator[Numbered], advance: Callable[[int], None]
    ) -> Iterator[_Piece]:
        own = Scanner(self._shapes.of, self._met, self._plain) if self._shapes else None
        for number, source in sources:
            segment = (number << SEGMENT_BITS) - 1
            for piece in read_pieces(source, advance):
                segment += piece.begins_segment
                lines = own.scan(piece.text, segment) if own else Scanned(rest=piece.text)
                yield _Piece(source, segment, piece.first_line, len(piece.text), lines)

    def _add(self, piece: _Piece) -> None:
        # Each piece has three numbers: for its scanned lines, for the rest, and for that repaired.
        piece.number = 3 * self._piece_count
        self._piece_count += 1
        lines, piece.lines = piece.lines, Scanned()
        piece.source.records += lines.plain_count
        if (new := lines.new_series) is not None and self._series.add(piece, new, len(new), 0):
            self._insert_series(self._series.take())
        for batch, columns in zip(self._events, lines.events):
            if rows := len(columns.get("shape", ())):
                piece.source.records += rows
                if batch.add(piece, columns, rows, sum(map(len, columns.get("args", ())))):
                    self._insert_events(batch.take())
        if lines.new_notes:
            piece.source.records += len(lines.note_keys)
            part, size = (lines.note_keys, *lines.new_notes), sum(map(len, lines.new_notes[2]))
            if self._notes.add(piece, part, len(lines.note_keys), size):
                self._insert_notes(self._notes.take())
        if lines.rest:
            # Writing over a file is far cheaper than making one.
            path = self._staged_path(len(self._staged))
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(lines.rest)
                file.truncate()
            self._staged_bytes += len(lines.rest)
            self._staged.append(replace(piece, number=piece.number + 1))
            if len(self._staged) == BATCH_PIECES or self._staged_bytes >= self._staged_limit:
                self._insert_staged()

    def _save_shapes(self, unsaved: Queue[tuple[Any, ...]]) -> None:
        if shapes := [unsaved.get() for _ in range(unsaved.qsize())]:
            lists = ", ".join(["unnest(?)"] * len(shapes[0]))
            self._db.execute(f"INSERT INTO shapes SELECT {lists}", list(map(list, zip(*shapes))))
            self._db.execute(
                """INSERT INTO spellings SELECT DISTINCT name_key, kind, cat, name
                FROM shapes ANTI JOIN spellings USING (name_key)"""
            )

    def _insert_events(self, batch: list[tuple[_Piece, Columns]]) -> None:
        if not batch or not self._shapes:
            return
        self._save_shapes(self._shapes.unsaved)
        counts = [len(columns["shape"]) for _, columns in batch]

        def joined(name: str) -> Any:
            parts = [columns.pop(name, None) for _, columns in batch]
            return np.concatenate(
                [np.zeros(n, np.int64) if part is None else part for part, n in zip(parts, counts)]
            )

        present = joined("present")
        in_any, in_all = int(np.bitwise_or.reduce(present)), int(np.bitwise_and.reduce(present))
        columns: Columns = {
            "segment": np.repeat([piece.segment for piece, _ in batch], counts),
            "piece": np.repeat(np.array([piece.number for piece, _ in batch], np.int32), counts),
            **{name: joined(name) for name in ("shape", "args") if name in batch[0][1]},
        }
        for place, name in enumerate(COPIED):
            if in_any >> place & 1 or name == "dur":
                values = joined(name)
                if name in ("host", "file", "stack_key"):
                    values = values.view(np.uint64)
                if not in_all >> place & 1:
                    absent = present & (1 << place) == 0
                    values = values * ~absent if name == "dur" else np.ma.array(values, mask=absent)
                columns[name] = values
        engine.insert(self._db, _EVENTS, columns)

    def _insert_series(self, batch: list[tuple[_Piece, Any]]) -> None:
        if batch and self._shapes:
            self._save_shapes(self._shapes.unsaved)
            given = dict(zip(SERIES_FIELDS, np.concatenate([new for _, new in batch]).T.copy()))
            engine.insert(self._db, _SERIES, {**given, "host": given["host"].view(np.uint64)})

    def _insert_notes(self, batch: list[tuple[_Piece, Any]]) -> None:
        if not batch:
            return
        used, keys, tags, texts = zip(*(part for _, part in batch))
        segments = np.repeat([piece.segment for piece, _ in batch], list(map(len, used)))
        uses = {"segment": segments, "text_key": np.concatenate(used)}
        engine.insert(self._db, "INSERT INTO file_note_uses FROM given", uses)
        args = np.array([text for some_texts in texts for text in some_texts], object)
        if len(args):
            new = {"key": np.concatenate(keys), "tag": np.concatenate(tags), "args": args}
            engine.insert(self._db, _NOTES, new)

    def _staged_path(self, place: int) -> Path:
        return self._folder / f"{place}.json"

    def _insert_staged(self) -> None:
        """Reads the pieces as they are, then again line by line those that hold a bad line."""
        batch = dict(enumerate(self._staged))
        self._staged, self._staged_bytes = [], 0
        self._staged_limit = min(4 * self._staged_limit, BATCH_BYTES)
        if not batch:
            return
        first, faulty = batch[0].number, {}
        for place, found in self._parse(batch):
            piece, path = batch[place], self._staged_path(place)
            if found["skipped"]:
                self._db.execute("DELETE FROM stored WHERE piece = ?", [piece.number])
                path.write_bytes(repair(path.read_bytes(), piece.first_line))
                piece.number += 1
                faulty[place] = piece
            else:
                piece.source.records += found["records"]
        if faulty:
            for place, found in self._parse(faulty):
                source = faulty[place].source
                source.records += found["records"]
                source.skipped_lines += found["skipped"]
                source.first_skipped = (source.first_skipped + (found["lines"] or []))[:LINES_NAMED]
                if not source.records and faulty[place].size >= PIECE_BYTES // 2:
                    raise no_trace([source])
            self._db.execute("DELETE FROM stored WHERE piece >= ? AND kind IS NULL", [first])
        self._db.execute(
            """INSERT INTO spellings SELECT name_key, kind, spelling ->> 0, spelling ->> 1
            FROM (SELECT DISTINCT name_key, kind, spelling FROM stored
                  WHERE piece >= ? AND spelling IS NOT NULL)""",
            [first],
        )

    def _parse(self, batch: dict[int, _Piece]) -> list[tuple[int, engine.Row]]:
        places = {piece.number: place for place, piece in batch.items()}
        self._db.execute(
            """INSERT INTO stored BY NAME
            SELECT $segments[piece + 1] AS segment, * REPLACE ($numbers[piece + 1] AS piece)
            FROM read_lines($paths, $keep_args)""",
            {
                "segments": [piece.segment for piece in batch.values()],
                "numbers": list(places),
                "paths": [str(self._staged_path(place)) for place in batch],
                "keep_args": self._keep_args,
            },
        )
        found = engine.rows(
            self._db,
            f"""SELECT piece, count(kind) AS records, count(*) - count(kind) AS skipped,
                min(id, {LINES_NAMED}) FILTER (kind IS NULL) AS lines
            FROM stored WHERE piece >= ? GROUP BY piece ORDER BY piece""",
            min(places),
        )
        return [(places[row["piece"]], row) for row in found if row["piece"] in places]


def no_trace(sources: list[Source]) -> InspectError:
    def cause(source: Source) -> str:
        blank = "no line holds a trace record" if source.size else "it is empty"
        return source.other_format or blank

    first = cause(sources[0])
    names = some([str(source.path) for source in sources if cause(source) == first])
    return InspectError(f"{names}: not a DFTracer trace ({first})")
