"""Builds a job's summary by hand, in the daemon's format. Times are seconds from EPOCH."""

import gzip
import json

from pfw import EPOCH, digest

CALL_OF = {
    "read": "read",
    "write": "write",
    "metadata": "stat",
    "sync": "fsync",
    "mapped": "page_in",
}


class Summary:
    def __init__(self, job="7", host="node1", uid=61001, start=0, length=100, **header):
        self.host, self.length, self.start = host, length, EPOCH + start * 10**6
        self.header = {
            **{"name": "job_id", "value": job, "host": host, "uid": uid, "complete": 1},
            **{"start_us": self.start, "end_us": self.start + length * 10**6},
            **{"first_interval_us": self.start, "interval_s": 64, "summary_format": 1, **header},
        }
        kinds = ("mount", "program", "threads", "folder", "file", "call")
        self.rows = {kind: [] for kind in kinds}

    def add(self, kind, name, value="", **args):
        self.rows[kind].append({"name": name, "value": value, **args})
        return self

    def io(self, op, calls, seconds, size=0, mount="/scratch"):
        """The calls are alike, and half of them lie in each of two intervals."""
        totals = {"calls": calls, "bytes": calls * size, "ns": round(seconds * 1e9)}
        counts = {**totals, "errors": 0, "max_ns": totals["ns"] // calls}
        counts |= {f"{key}_over_time": [n // 2, n - n // 2] for key, n in totals.items()}
        counts["sizes"] = [0] * sum(size > end for end in (100, 1024, 10240, 102400)) + [calls]
        counts["sizes"] *= bool(size)
        counts["latencies"] = [0, 0, 0, 0, calls]
        self.add("mount", mount, op, fstype="lustre", **counts)
        return self.add("folder", f"{mount}/data", op, mount=mount, **counts)

    def program(self, name="sim", processes=1, io=None, life=None):
        """By default it lives as long as the job, and makes all its calls."""
        io = sum(row["ns"] for row in self.rows["mount"]) if io is None else round(io * 1e9)
        lived = processes * (life or self.length) * 10**9
        times = {"process_ns": lived, "io_ns": io, "most_io_ns": io // processes}
        return self.add("program", name, processes=processes, **times)

    def _line(self, name, cat="dftracer", ph="M", **fields):
        args = {"hhash": digest(self.host), **fields.pop("args")}
        record = {"name": name, "cat": cat, "pid": 0, "tid": 0, "ph": ph, "args": args, **fields}
        return json.dumps(record, separators=(",", ":")) + "\n"

    def text(self):
        lines = [self._line("HH", args={"name": self.host, "value": digest(self.host)})]
        lines.append(self._line("summary", args=self.header))
        for kind, rows in self.rows.items():
            lines += [self._line(f"summary_{kind}", args=row) for row in rows]
        start = {"summary": 1, "format": 1, "interval": 64 * 10**6}
        lines.append(self._line("start", ph="X", args=start, ts=self.start, dur=0))
        for row in self.rows["mount"]:
            lines.append(self._line("FH", args={"name": row["name"], "value": digest(row["name"])}))
            args = {"fhash": digest(row["name"]), "dft_cnt": row["calls"]}
            args |= {"ret_sum": row["bytes"], "dur_sum": row["ns"] // 1000}
            lines.append(self._line(CALL_OF[row["value"]], "POSIX", "C", args=args, ts=self.start))
        if gap := self.header.get("gap_ns"):
            lines.append(self._line("gap", ph="X", args={}, ts=self.start, dur=gap // 1000))
        if self.header["complete"]:
            args = {"num_events": sum(row["calls"] for row in self.rows["mount"])}
            lines.append(self._line("end", ph="X", args=args, ts=self.header["end_us"], dur=0))
        return "".join(lines).encode()

    def save(self, folder, name=None):
        """In the layout of a site's folder, unless it is given a name."""
        header = self.header
        path = folder / (name or f"uid-{header['uid']}/job-{header['value']}/{self.host}.pfw.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(self.text()))
        return path
