"""A bare Debian root with the source archive unpacked in its /src."""

import shutil
import subprocess
from collections import Counter
from pathlib import Path

from support.tracer import BUILD
from support.traces import byte_totals, load_traces

ROOTS = BUILD / "roots"
IN_ROOT = Path(__file__).with_name("in-root.sh")
SAMPLES = {f"{number}.bin": number * 4096 for number in range(1, 51)}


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
    """Holds the traces of `make demo` to what its programs did, and returns its output."""
    output = root.run("make", "demo", *variables)
    traces = load_traces(root.source / "build/demo/out")
    apps = {trace.pid: trace.app for trace in traces}
    moved: Counter[tuple[str, str, str]] = Counter()
    for (pid, path, direction), size in byte_totals(traces).items():
        moved[apps[pid], path.removeprefix("/src/build/demo/data/"), direction] += size
    archive = (root.source / "build/demo/data/all.tar").stat().st_size
    assert {key: size for key, size in moved.items() if key[0] != "cp"} == {
        ("tar", "all.tar", "write"): archive,
        ("sha256sum", "all.tar", "read"): archive,
        **{("tar", f"samples/{name}", "read"): size for name, size in SAMPLES.items()},
    }
    # How cp moves the bytes depends on its release and on the file system.
    (cp,) = (trace for trace in traces if trace.app == "cp")
    opened = {event["path"] for event in cp.named("open") if event["args"]["ret"] >= 0}
    assert opened >= {f"/src/build/demo/data/copy/{name}" for name in SAMPLES}
    assert sum(trace.lost for trace in traces) == 0
    return output


def assert_kernel_accepts(report: str) -> None:
    """`dftracerd check` succeeds with either variant, but this kernel must take both."""
    rows = [line.split() for line in report.splitlines()]
    for variant in ("modern", "portable"):
        assert ["ok", variant, "programs", "tried"] in rows
    assert {row[0] for row in rows if row[-1] == "tried" or "hooks" in row} == {"ok"}
