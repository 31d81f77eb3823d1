"""Which files a part of the critical path went on, and what to call them."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .calls import KINDS, Sum
from .charges import Charge, total
from .file_table import File
from .job import Job, Thread

# A pattern leaves out the files beyond this part of the time.
_COVERED = 0.9
# Of more files than this, a sample decides the pattern.
MOST_FILES = 100_000


@dataclass
class FileUse:
    """The calls of one kind on the files that took most of the time."""

    pattern: str = ""
    # The file, or the files' common folder.
    place: str | None = None
    fstype: str | None = None
    mount: str | None = None
    files: int = 0
    calls: int = 0
    failed: int = 0
    # Those that succeeded and moved nothing, as a read at the end of a file does.
    empty: int = 0
    ns: int = 0
    size: int = 0
    # None where the file system does not tell.
    fetched: int | None = None
    # The reads that waited, where it tells only that.
    waited: int | None = None
    # What mappings took from storage. It is no part of `fetched`.
    mapped: int = 0
    by_name: dict[str, tuple[int, int]] = field(default_factory=dict)

    def add(self, summed: Sum) -> None:
        self.calls += summed.calls
        self.failed += summed.failed
        self.ns += summed.ns
        self.size += summed.size
        if summed.waited is not None:
            self.waited = (self.waited or 0) + summed.waited
        if summed.name == "page_in":
            self.mapped += summed.fetched or 0
        elif summed.fetched is not None:
            self.fetched = (self.fetched or 0) + summed.fetched
        count, ns = self.by_name.get(summed.name, (0, 0))
        self.by_name[summed.name] = count + summed.calls, ns + summed.ns

    @property
    def label(self) -> str:
        return self.pattern + (f" ({self.fstype})" if self.fstype else "")


def shape(path: str) -> str:
    """The same for the files of a numbered series."""
    return re.sub(r"\d+", "*", path)


def pattern_of(paths: list[str]) -> tuple[str, str]:
    """A glob for the paths, and their common folder or the only one."""
    # A scan also looks at the folders above its files.
    folders = {posixpath.dirname(path) for path in paths}
    paths = [path for path in paths if path not in folders] or paths
    if len(set(paths)) == 1:
        return paths[0], paths[0]
    split = [path.split("/") for path in paths]
    shared = len(posixpath.commonprefix([parts[:-1] for parts in split]))
    folder = "/".join(split[0][:shared])
    names = {parts[-1] for parts in split}
    shapes = {shape(name) for name in names}
    endings = {posixpath.splitext(name)[1] for name in names}
    if len(names) == 1:
        name = min(names)
    elif len(shapes) == 1 and len(endings) == 1:
        name = shape(posixpath.splitext(min(names))[0]) + min(endings)
    else:
        name = "*" + (min(endings) if len(endings) == 1 else "")
    between = "/**/" if any(len(parts) > shared + 1 for parts in split) else "/"
    return folder + between + name, folder or "/"


def _main_files(times: dict[File, float]) -> list[File]:
    """Goes down into a folder for as long as one holds nearly all, or the rest is elsewhere."""
    files, depth = list(times), 1
    while len(files) > 1:
        whole = sum(times[file] for file in files)
        groups: dict[tuple[str, ...], list[File]] = defaultdict(list)
        for file in files:
            groups[(file.mount, *file.path.split("/")[: depth + 1])].append(file)
        best = max(groups.values(), key=lambda group: sum(times[file] for file in group))
        is_scattered = depth <= 1 or len({file.mount for file in files}) > 1
        if not is_scattered and sum(times[file] for file in best) < _COVERED * whole:
            break
        files, depth = best, depth + 1
        if all(file.path.count("/") < depth for file in files):
            break
    by_ending: dict[str, list[File]] = defaultdict(list)
    for file in files:
        by_ending[posixpath.splitext(file.path)[1]].append(file)
    best = max(by_ending.values(), key=lambda group: sum(times[file] for file in group))
    enough = sum(times[file] for file in best) >= _COVERED * sum(times[file] for file in files)
    return best if enough else files


def _touched(thread: Thread, charges: list[Charge], kinds: list[int]) -> NDArray[np.intp]:
    """The numbers of the thread's calls that the charges overlap."""
    calls = thread.calls
    depth = np.zeros(len(calls) + 1, np.int32)
    np.add.at(depth, calls.end.searchsorted([c.start for c in charges], "right"), 1)
    np.add.at(depth, calls.start.searchsorted([c.end for c in charges]), -1)
    return np.flatnonzero(
        (depth.cumsum()[:-1] > 0) & np.isin(calls.kind, kinds) & (calls.file >= 0)
    )


def file_use(job: Job, charges: list[Charge], kinds: tuple[str, ...]) -> FileUse:
    charges = [charge for charge in charges if charge.state in kinds]
    by_thread: dict[Thread, list[Charge]] = defaultdict(list)
    times: dict[File, float] = defaultdict(float)
    for charge in charges:
        by_thread[charge.thread].append(charge)
        if charge.wait and charge.wait.file:
            times[charge.wait.file] += charge.ns
    numbers = [KINDS.index(kind) for kind in kinds]
    by_number = np.zeros(job.files.count)
    for thread, own in by_thread.items():
        if awake := [charge for charge in own if not charge.wait]:
            calls, found = thread.calls, _touched(thread, awake, numbers)
            took = (calls.end - calls.start)[found]
            np.add.at(
                by_number, calls.file[found], took * min(1, total(awake) / max(1, took.sum()))
            )
    is_sample = np.count_nonzero(by_number) > MOST_FILES
    for number, time in _sample(by_number):
        times[job.files[number]] += time
    totals = _summed(charges, numbers)
    scale = min(1, max(0, total(charges) - sum(times.values())) / (sum(s.ns for s in totals) or 1))
    for summed in totals:
        if summed.file and scale:
            times[summed.file] += summed.ns * scale
    if sum(times.values()) < total(charges) / 10:
        times = _mapped_files(job, charges) or times
    if not times:
        return FileUse()
    files = _main_files(times)
    paths = [file.path for file in files]
    use = FileUse(*pattern_of(paths), files[0].fstype, files[0].mount, len(set(paths)))
    chosen = job.files.named(paths)
    if is_sample and len(paths) > 1:
        endings = {posixpath.splitext(path)[1] for path in paths}
        folder, ending = posixpath.commonprefix(paths), min(endings) if len(endings) == 1 else ""
        alike = job.files.under(files[0].mount, folder[: folder.rfind("/") + 1], ending)
        chosen[:-1] |= alike[:-1] & (by_number > 0)
        use.files = int(np.count_nonzero(chosen))
    for thread, own in by_thread.items():
        calls = thread.calls
        # The calls on these files in the whole stretch, so that none is counted in part.
        mine = chosen[calls.file] & np.isin(calls.kind, numbers)
        mine &= (calls.end > own[0].start) & (calls.start < own[-1].end)
        took = (calls.end - calls.start)[mine]
        use.calls += len(took)
        use.failed += int(calls.failed[mine].sum())
        use.ns += int(took.sum())
        use.size += int(calls.size[mine].sum())
        use.empty += int(np.count_nonzero(mine & (calls.size == 0) & ~calls.failed))
        is_page_in = calls.named("page_in")
        use.mapped += int(calls.fetched[mine & is_page_in].clip(0).sum())
        if (waited := calls.waited[mine]).max(initial=-1) >= 0:
            use.waited = (use.waited or 0) + int(np.count_nonzero(waited > 0))
        if (fetched := calls.fetched[mine & ~is_page_in]).max(initial=-1) >= 0:
            use.fetched = (use.fetched or 0) + int(fetched.clip(0).sum())
        for key in np.unique(calls.name[mine]):
            named = took[calls.name[mine] == key]
            count, ns = use.by_name.get(calls.names[key], (0, 0))
            use.by_name[calls.names[key]] = count + len(named), ns + int(named.sum())
    main = set(files)
    for summed in totals:
        if summed.file in main:
            use.add(summed)
    return use


def _sample(times: NDArray[np.float64]) -> list[tuple[int, float]]:
    """The places that have any time, with it. Of too many, a sample by time."""
    if np.count_nonzero(times) <= MOST_FILES:
        places = np.flatnonzero(times)
        return list(zip(places.tolist(), times[places].tolist()))
    sums = times.cumsum()
    step = sums[-1] / MOST_FILES
    looks = sums.searchsorted((np.arange(MOST_FILES) + 0.5) * step)
    places, counts = np.unique(looks, return_counts=True)
    return list(zip(places.tolist(), (counts * step).tolist()))


def _summed(charges: list[Charge], kinds: list[int]) -> list[Sum]:
    """The sums of the charges' processes, from the first charge to the last."""
    return [
        summed
        for process in dict.fromkeys(charge.thread.process for charge in charges)
        for summed in process.sums
        if summed.kind in kinds and summed.end > charges[0].start and summed.start < charges[-1].end
    ]


def _mapped_files(job: Job, charges: list[Charge]) -> dict[File, float]:
    """A short fault names no file. If the process mapped data files, it was on those."""
    faulting = {c.thread.process for c in charges if c.is_fault}
    threads = [t for process in faulting for t in process.threads]
    waited = {w.file for t in threads for w in t.waits if w.call == "fault" and w.file}
    is_mapped = np.zeros(job.files.count + 1)
    for t in threads:
        is_mapped[t.calls.file[t.calls.named("mmap") & (t.calls.kind < len(KINDS))]] = 1
    mapped = {job.files[number] for number, _ in _sample(is_mapped[:-1])}
    return {file: 1 for file in sorted(waited | mapped, key=str) if ".so" not in file.path}
