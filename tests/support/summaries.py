"""Reads a summary, and checks that all its views of the calls agree."""

import gzip
from collections import Counter

from support.traces import Trace, decode_name

SIZE_MAX = 1_000_000


class Summary(Trace):
    """`mounts` and `folders` are by path and operation, `busiest` and `programs` by name."""

    def __init__(self, path, complete=True):
        super().__init__(path, complete)
        (self.head,) = self.notes("summary")
        self.mounts, self.folders = map(self._by_pair, ("summary_mount", "summary_folder"))
        self.threads = self._by_pair("summary_threads")
        self.busiest, self.programs = map(self._by_name, ("summary_file", "summary_program"))
        self.slowest = self.notes("summary_call")
        self.gaps = [notice for notice in self.notices if notice["name"] == "gap"]
        raw = self.path.read_bytes()
        assert len(gzip.decompress(raw) if self.path.suffix == ".gz" else raw) < SIZE_MAX
        assert self.head["complete"] == bool(self.end)
        assert self.head["lost_events"] == self.lost
        self._check_views()

    def _by_pair(self, kind):
        return {(decode_name(note["name"]), note["value"]): note for note in self.notes(kind)}

    def _by_name(self, kind):
        return {decode_name(note["name"]): note for note in self.notes(kind)}

    def _check_views(self):
        for row in (*self.mounts.values(), *self.folders.values()):
            assert sum(row["latencies"]) == row["calls"]
            for key in ("calls", "bytes", "ns"):
                assert sum(row[f"{key}_over_time"]) == row[key]
                assert len(row[f"{key}_over_time"]) <= self.head["intervals"] <= 64
        for key, of_sum in (("calls", "dft_cnt"), ("bytes", "ret_sum")):
            of_folders = Counter()
            for row in self.notes("summary_folder"):
                of_folders[decode_name(row["mount"]), row["value"]] += row[key]
            assert dict(of_folders) == {pair: row[key] for pair, row in self.mounts.items()}
            of_rows = [
                row for pair, row in self.mounts.items() if key == "calls" or pair[1] != "mapped"
            ]
            assert sum(line["args"].get(of_sum, 0) for line in self.sums) == sum(
                r[key] for r in of_rows
            )

    def total(self, op, key="calls"):
        return sum(row[key] for (_, own), row in self.mounts.items() if own == op)
