"""Reads the recorded tapes, and plays them in whatever order a test asks for."""

import gzip
import json
import struct
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from support.tracer import BUILD
from support.traces import Trace, load_traces

FIXTURES = Path(__file__).parent / "fixtures"
ORIGIN = FIXTURES / "origin.json"
FOLDER = Path("/mnt/job")  # where the workloads ran
TAPES = ("syscalls", "uring", "aio", "job", "sums", "family", "family-sums")

# As in tape.h.
RECORD, TALLY, PROCESS, CLOCK, RECORDING, ALLOWANCE, EXIT, TURN = range(8)
HEAD = struct.Struct("=HHII")
NUMBER = struct.Struct("=Q")
RECORD_FILE = 3  # as in bpf/records.h

MS = 1_000_000
TICK_NS = 20 * MS  # so that each turn of a shard is a whole tick


class Item(NamedTuple):
    kind: int
    detail: int = 0
    process: int = 0
    body: bytes = b""


def parse(raw: bytes) -> Iterator[Item]:
    at = 0
    while at < len(raw):
        *head, size = HEAD.unpack_from(raw, at)
        at += HEAD.size + size
        yield Item(*head, raw[at - size : at])


class Tape:
    """`processes` are serials, in the order in which they began."""

    def __init__(self, name: str) -> None:
        self.items = list(parse(gzip.decompress((FIXTURES / f"{name}.tape.gz").read_bytes())))
        starts = sorted((*NUMBER.unpack(item.body), item.process) for item in self.of(CLOCK))
        self.start_ns = starts[0][0]
        self.processes = [process for _, process in starts]

    def of(self, kind: int, *processes: int) -> list[Item]:
        return [
            item
            for item in self.items
            if item.kind == kind and (not processes or item.process in processes)
        ]


class Replay:
    """Collects what is to happen, for `run`. `recordings` are the settings at each place."""

    def __init__(self, tape: Tape, recordings: dict[int, list[str]], shards: int = 1) -> None:
        self.tape, self.places, self.shards = tape, list(recordings), shards
        self.items: list[Item] = []
        self.states: list[dict] = []
        self.now_ns = tape.start_ns
        self.wait(0)
        for place, settings in recordings.items():
            fields = "".join(f"{field}\0" for field in (*settings, "tids=1", "time_metric=NS"))
            self.items.append(Item(RECORDING, place, body=fields.encode()))

    def wait(self, ns: int) -> None:
        self.now_ns += ns
        self.items.append(Item(CLOCK, body=NUMBER.pack(self.now_ns)))

    def allow(self, size: int) -> None:
        self.items.append(Item(ALLOWANCE, body=NUMBER.pack(size)))

    def begin(self, process: int, shard: int = 0) -> None:
        self.items += [item._replace(detail=shard) for item in self.tape.of(PROCESS, process)]

    def submit(self, records: Iterable[Item]) -> None:
        self.items += records

    def end(self, process: int) -> None:
        self.items += [*self.tape.of(TALLY, process), Item(EXIT, process=process)]

    def live(self, process: int, shard: int = 0) -> None:
        """A process's whole life, before its shard has read any of it."""
        self.begin(process, shard)
        self.submit(self.tape.of(RECORD, process))
        self.end(process)

    def turn(self, shard: int = 0) -> int:
        """Returns where in `states` to find how it ended."""
        self.wait(TICK_NS)
        self.items.append(Item(TURN, shard))
        return sum(item.kind == TURN for item in self.items) - 1

    def run(self, folder: Path) -> dict[int, list[Trace]]:
        """The traces at each place, in the order in which their processes began."""
        folder.mkdir()
        result = subprocess.run(
            [BUILD / "tests" / "replay" / "player", str(self.shards)],
            input=b"".join(HEAD.pack(*item[:3], len(item.body)) + item.body for item in self.items),
            cwd=folder,
            capture_output=True,
        )
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        self.states = [json.loads(line) for line in result.stdout.splitlines()]
        return {
            place: sorted(load_traces(folder / str(place)), key=lambda trace: trace.start["ts"])
            for place in self.places
        }


def play(
    name: str, recordings: dict[int, list[str]], folder: Path, allowance: int = 1 << 30
) -> dict[int, list[Trace]]:
    """A whole tape as it was recorded, on one shard."""
    replay = Replay(Tape(name), recordings)
    replay.allow(allowance)
    for process in replay.tape.processes:
        replay.begin(process)
    replay.submit(replay.tape.of(RECORD))
    for process in replay.tape.processes:
        replay.end(process)
    replay.turn()
    return replay.run(folder)
