"""A service with a metrics file, and a strict reader of that."""

import re

from support.tracer import wait_until

LABEL = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'
SAMPLE = re.compile(rf"(\w+)(?:\{{((?:{LABEL},?)+)\}})? (?P<value>\d+(?:\.\d+)?)")


def unescape(text):
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)


class Metrics:
    def __init__(self, serve, folder, linger="1h", config=""):
        self.path = folder / "dftracer.prom"
        config = f"metrics: {{interval: 100ms, linger: {linger}}}\n{config}"
        self.service = serve(config, arguments=("--metrics-file", self.path))

    def samples(self):
        """(name, labels, value) of each."""
        *lines, last = self.path.read_bytes().decode().split("\n")
        found = [SAMPLE.fullmatch(line) for line in lines if not line.startswith("# ")]
        assert all(found) and not last
        assert len({match.group(1, 2) for match in found}) == len(found)
        return [
            (m[1], {k: unescape(v) for k, v in re.findall(LABEL, m[2] or "")}, float(m["value"]))
            for m in found
        ]

    def series(self, name, **wanted):
        wanted = {(key, str(value)) for key, value in wanted.items()}
        return [
            (labels, value)
            for own, labels, value in self.samples()
            if own == f"dftracer_{name}" and wanted <= set(labels.items())
        ]

    def total(self, name, **wanted):
        return sum(value for _, value in self.series(name, **wanted))

    def await_rounds(self, count=2):
        """After two, the file has all that the daemon had counted before."""
        for _ in range(count):
            before = self.path.stat().st_mtime_ns
            wait_until(lambda before=before: self.path.stat().st_mtime_ns != before)
