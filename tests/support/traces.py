"""Reads traces strictly, so that every test also checks the format."""

import gzip
import json
import os
import re
from collections import Counter
from pathlib import Path

READS = {"read", "pread", "readv", "preadv"}
WRITES = {"write", "pwrite", "writev", "pwritev"}
WRAPPED = ("MPIIO", "p2p", "h5f", "h5d", "h5a", "h5g", "h5o", "h5i", "h5l", "h5r")


def decode_name(name):
    """The path as Python's os functions spell it."""
    raw = re.sub(rb"\xef\xbf\xbd(..)", lambda m: bytes.fromhex(m[1].decode()), name.encode())
    return os.fsdecode(raw)


def _without_repeats(pairs):
    assert len({key for key, _ in pairs}) == len(pairs), pairs
    return dict(pairs)


class Trace:
    """One file. `events` are its I/O events and regions; those with a file gain a `path`."""

    def __init__(self, path, complete=True):
        self.path = Path(path)
        raw = self.path.read_bytes()
        text = (gzip.decompress(raw) if self.path.suffix == ".gz" else raw).decode()
        assert text.endswith("\n")
        self.records = [
            json.loads(line, object_pairs_hook=_without_repeats) for line in text[:-1].split("\n")
        ]
        self.files, self.strings, self.events, self.notices = {}, {}, [], []
        self.sums, self.totals = [], []  # the second are the waits layer's
        for record in self.records:
            self._take(record)
        self.start = self.notices[0]
        self.pid = self.start["pid"]
        self.app = self.strings[self.start["args"]["exec_hash"]]
        self.end = self.notices[-1] if self.notices[-1]["name"] == "end" else None
        self.lost = sum(n["args"]["count"] for n in self.notices if n["name"] == "lost")
        ids = [record["id"] for record in self.records if record["ph"] == "X"]
        assert ids == list(range(1, len(ids) + 1))
        if complete:
            assert self.end is self.records[-1], f"{path} has no end"
            assert self.end["args"]["num_events"] == len(self.events) + self.summed
            assert self.end["args"]["lost_events"] == self.lost

    def _take(self, record):
        args = record["args"]
        assert args["hhash"] == self.records[0]["args"]["value"]
        if record["ph"] == "M":
            table = {"FH": self.files, "SH": self.strings}.get(record["name"])
            if table is not None:
                name = decode_name(args["name"])
                assert table.setdefault(args["value"], name) == name
            return
        if record["ph"] == "C" and record["cat"] == "WAIT":
            self.totals.append(record)
            return
        if record["ph"] == "C":
            self.sums.append(
                {**record, "path": self.files[args["fhash"]]}
                if record["cat"] in ("POSIX", "MMAP", *WRAPPED) and "fhash" in args
                else record
            )
            return
        assert record["ph"] == "X"
        assert all(type(record[key]) is int and record[key] >= 0 for key in ("ts", "dur"))
        if record["cat"] in ("POSIX", "STDIO", "MMAP", "WAIT", *WRAPPED) and "fhash" in args:
            record["path"] = self.files[args["fhash"]]
        (self.notices if record["cat"] == "dftracer" else self.events).append(record)

    @property
    def file_events(self):
        return [event for event in self.events if "path" in event]

    @property
    def summed(self):
        return sum(line["args"]["dft_cnt"] for line in self.sums)

    @property
    def regions(self):
        return [e for e in self.events if e["cat"] != "POSIX" and e["name"] != "page_in"]

    @property
    def tagged_regions(self):
        """(category, name, args) of each region."""
        return [
            (e["cat"], e["name"], {k: v for k, v in e["args"].items() if k != "hhash"})
            for e in self.regions
        ]

    @property
    def story(self):
        """Of a complete trace that lost nothing: region names, and "call file" for I/O.

        stdio's look at a file's block size is left out: its syscall depends on the libc. So are
        page-ins, which depend on the cache.
        """
        assert self.end["args"]["lost_events"] == 0
        return [
            f"{e['name']} {Path(e['path']).name}" if e["cat"] in ("POSIX", "STDIO") else e["name"]
            for e in self.events
            if e["cat"] != "POSIX" or "path" in e
            if e["name"] not in ("stat", "fstat", "page_in")
        ]

    def named(self, *names):
        return [event for event in self.events if event["name"] in names]

    def notes(self, kind):
        """The args of each metadata record of that kind."""
        return [r["args"] for r in self.records if r["ph"] == "M" and r["name"] == kind]

    def metadata(self, kind="CM"):
        return {note["name"]: note["value"] for note in self.notes(kind)}


def load_traces(folder, complete=True):
    paths = [p for p in sorted(Path(folder).rglob("*")) if p.name.endswith((".pfw", ".pfw.gz"))]
    return [Trace(path, complete) for path in paths]


def byte_totals(traces):
    """{(pid, path, "read" or "write"): bytes}"""
    totals = Counter()
    for trace in traces:
        for event in trace.file_events:
            if event["name"] in READS | WRITES and event["args"]["ret"] > 0:
                direction = "read" if event["name"] in READS else "write"
                totals[trace.pid, event["path"], direction] += event["args"]["ret"]
    return dict(totals)


def bytes_by_file(traces, direction):
    """{path: bytes} of "read" or "write", with the calls that were summed."""
    totals = Counter()
    for (_, path, way), size in byte_totals(traces).items():
        totals[path] += size * (way == direction)
    for trace in traces:
        for line in trace.sums:
            if line["name"] in (READS if direction == "read" else WRITES):
                totals[line["path"]] += line["args"].get("ret_sum", 0)
    return totals


def writes(trace):
    """{file name: how many writes}"""
    names = [Path(event["path"]).name for event in trace.named("pwrite")]
    return {name: names.count(name) for name in set(names)}


def assert_rightly_named(traces, folder):
    for trace in traces:
        for event in trace.named("pwrite"):
            assert event["path"] == f"{folder}/{event['args']['offset']}"


def totals(summary):
    """(recorded, lost), as the summary of a recording gives them."""
    found = re.search(r"(\S+) recorded, (\S+) lost", summary).groups()
    return tuple(int(number.replace(",", "")) for number in found)


class Recording:
    """The events of several traces that lost none, each with its args beside its fields."""

    def __init__(self, paths):
        self.paths = sorted(paths)
        files = [Trace(path, complete=False) for path in self.paths]
        self.records = records = [record for file in files for record in file.records]
        self.files = self.metadata("FH", key="value", value="name")
        self.events = [{**each["args"], **each} for each in records if each["ph"] == "X"]
        assert not self.find(cat="dftracer", name="lost")
        self.regions = [
            each for each in self.events if each["cat"] not in ("POSIX", "MMAP", "dftracer")
        ]

    def metadata(self, kind="CM", key="name", value="value"):
        records = [each["args"] for each in self.records if each["name"] == kind]
        return {each[key]: each[value] for each in records}

    def find(self, **fields):
        return [e for e in self.events if all(e.get(key) == fields[key] for key in fields)]

    def one(self, **fields):
        (event,) = self.find(**fields)
        return event

    def io(self, name, suffix):
        """The calls that moved data of a file."""
        calls = self.find(cat="POSIX", name=name)
        return [e for e in calls if e["ret"] > 0 and self.files[e["fhash"]].endswith(suffix)]

    def summary(self):
        return [(each["name"], tags(each)) for each in self.regions]


def tags(event):
    return {key: value for key, value in event["args"].items() if key not in ("hhash", "level")}


def contains(outer, inner):
    """Starts and durations are each cut to a microsecond."""
    return (
        (outer["pid"], outer["tid"]) == (inner["pid"], inner["tid"])
        and outer["ts"] <= inner["ts"]
        and inner["ts"] + inner["dur"] <= outer["ts"] + outer["dur"] + 1
    )
