"""A bare Debian root with the source archive unpacked in its /src."""

import re
import shutil
import subprocess
from pathlib import Path

from support.tracer import BUILD
from support.traces import bytes_by_file, load_traces

ROOTS = BUILD / "roots"
IN_ROOT = Path(__file__).with_name("in-root.sh")
DEMO_BYTES = 1000 * (8 << 20)


class Root:
    def __init__(self, release: int, name: str) -> None:
        self.path, self.log = ROOTS / name, ROOTS / f"{name}.log"
        self.source = self.path / "src"
        self.remove()
        self.source.mkdir(parents=True)
        (sources,) = (BUILD / "packages").glob("dftracerd-*.tar.gz")
        extract = ("tar", "--extract", "--numeric-owner", "--file")
        subprocess.check_call([*extract, ROOTS / f"debian-{release}.tar", "-C", self.path])
        subprocess.check_call([*extract, sources, "--strip-components=1", "-C", self.source])
        self.log.write_text("")

    def remove(self) -> None:
        if self.path.exists():
            shutil.rmtree(self.path)

    def run(self, *command: str, status: int = 0) -> str:
        """Returns stdout and stderr together, which the log shows meanwhile."""
        with self.log.open("a") as log:
            print("$", *command, file=log, flush=True)
            start = log.tell()
            result = subprocess.run(
                [IN_ROOT, self.path, *command], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        output = self.log.read_bytes()[start:].decode(errors="replace")
        assert result.returncode == status, f"{output[-6000:]}\nAll of it is in {self.log}"
        return output

    def install(self, *arguments: str) -> None:
        self.run("apt-get", "-qq", "update")
        apt = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "--no-install-recommends")
        self.run(*apt, "install", *arguments)


def assert_demo_records(root: Root, *variables: str) -> str:
    """Holds the trace of `make demo` to what its job did, and returns its output.

    The verdict depends on the machine's load, so `make soak-tutorials` judges that."""
    output = root.run("make", "demo", *variables)
    traces = load_traces(root.source / "build/demo")
    read = bytes_by_file(traces, "read")
    assert sum(size for path, size in read.items() if "/shard-" in path) == DEMO_BYTES
    assert sum(trace.lost for trace in traces) == 0
    assert re.search(r"^The (steady state|whole run) \(.*\): .*read \d+%", output, re.MULTILINE)
    return output


def assert_kernel_accepts(report: str) -> None:
    """`dftracerd check` succeeds with either variant, but this kernel must take both."""
    rows = [line.split() for line in report.splitlines()]
    for variant in ("modern", "portable"):
        assert ["ok", variant, "programs", "tried"] in rows
    assert {row[0] for row in rows if row[-1] == "tried" or "hooks" in row} == {"ok"}
