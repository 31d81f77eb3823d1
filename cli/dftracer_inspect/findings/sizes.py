"""Findings about the sizes and the order of reads and writes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..intervals import Ints
from ..patterns import pattern_of
from ..sweep import OPS, READ, WRITE
from ..trace import Row
from ..transfers import SMALL, Transfers
from ..units import plural, share, size
from .advice import remedy
from .case import Case, finding

MANY = 100
LARGE = 1 << 20
REREAD_BYTES = 64 << 10
REREAD_SHARE = 0.3


def _spread(case: Case, counts: Ints) -> tuple[int, str, str]:
    """The file that leads the group with the most, its path, and words for where they all are."""
    files = np.flatnonzero(counts)
    groups = case.sweep.group_of[files]
    group = int(np.bincount(groups, counts[files]).argmax())
    alike = files[groups == group]
    file = int(alike[counts[alike].argmax()])
    path = where = case.path_of(file)
    if 2 * counts[file] < counts[alike].sum():
        where = pattern_of(case.trace, f"SELECT file FROM grouped WHERE group_id = {group}")
    else:
        alike = np.array([file])
    if len(alike) < len(files):
        return file, path, f"in {len(files):,} files, led by {where} with {counts[alike].sum():,}"
    return file, path, f"in {where}" + (f" ({len(files):,} files)" if len(files) > 1 else "")


def _advise(case: Case, kind: str, moved: Transfers, file: int, path: str) -> tuple[str, str]:
    """A sentence on the file's writers if it has several, and the remedy."""
    file_format = case.format_of(path)
    use = case.mpiio_files.get(file)
    if use and use[OPS[moved.op]] and not use[f"independent_{OPS[moved.op]}"]:
        return " They come from collective calls.", remedy(kind, "collective")
    writers = case.writers_of(file) if moved.op == WRITE and file_format != "database" else 1
    if writers < 2:
        return "", remedy(kind, file_format)
    # Processes that append to one log are not doing parallel I/O.
    appended = file_format == "text" and 2 * moved.jumps[file] <= moved.follows[file]
    return f" {writers:,} processes write it.", remedy(kind, file_format if appended else "shared")


def small_transfers(case: Case) -> Iterator[Row]:
    for moved in (case.sweep.reads, case.sweep.writes):
        counts, name = moved.small * ~case.explained, f"{OPS[moved.op]}s"
        small, total = int(counts.sum()), moved.total
        if small < MANY or 2 * small < total:
            continue
        file, path, where = _spread(case, counts)
        mean = int(moved.small_bytes[counts > 0].sum()) / small
        sharing, advice = _advise(case, f"small_{name}", moved, file, path)
        yield finding(
            f"small_{name}",
            f"Small {name}",
            case.cost_within(moved.op, moved.small_ns[counts > 0]),
            f"{small:,} of {total:,} {name} ({share(small, total)}) "
            f"{'returned' if moved.op == READ else 'were'} under {size(SMALL)}, "
            f"{size(mean)} on average, {where}.{sharing}",
            advice,
            **{f"small_{name}": small, name: total},
            mean_bytes=mean,
            file=path,
        )


def random_transfers(case: Case) -> Iterator[Row]:
    for moved in (case.sweep.reads, case.sweep.writes):
        op = OPS[moved.op]
        # Judged file by file, so that a streamed file does not excuse one that is not.
        random = (2 * moved.jumps > moved.follows) & (moved.jump_bytes < LARGE * moved.jumps)
        # What looks like a jump may have been calls that were summed.
        random &= ~moved.summed & ~case.explained
        jumps, follows = int(moved.jumps[random].sum()), int(moved.follows.sum())
        if jumps < MANY // 2 or 4 * jumps < follows:
            continue
        file, path, where = _spread(case, moved.jumps * random)
        sharing, advice = _advise(case, f"random_{op}s", moved, file, path)
        yield finding(
            f"random_{op}s",
            f"Random {op}s",
            case.cost_within(moved.op, moved.jump_ns[random]),
            f"{jumps:,} of {follows:,} {op}s ({share(jumps, follows)}) did not begin where the "
            f"thread's last {op} of that file ended, {where}.{sharing}",
            advice,
            **{f"random_{op}s": jumps, f"{op}s": follows},
            file=path,
        )


def extent_of(moved: Transfers) -> Ints:
    """No more different bytes were moved than lie between the lowest and the highest."""
    return np.asarray(np.maximum(moved.highest - moved.lowest, 1), np.int64)


def rereads(case: Case) -> Iterator[Row]:
    reads = case.sweep.reads
    # Each run has to read its data once.
    extent = extent_of(reads) * case.runs
    again = np.maximum(reads.placed_bytes - extent, 0) * ~case.explained
    repeated, total = int(again.sum()), reads.total_bytes
    if repeated < REREAD_BYTES or repeated < REREAD_SHARE * total:
        return
    file = int(again.argmax())
    path = case.path_of(file)
    yield finding(
        "rereads",
        "The same data is read again",
        case.cost_within(READ, (reads.placed_ns * (again / (again + extent))).astype(np.int64)),
        f"At least {size(repeated)} of the {size(total)} read ({share(repeated, total)}) had been "
        f"read before, in {plural(int(np.count_nonzero(again)), 'file')}. "
        f"{path} was read {reads.placed_bytes[file] / extent[file]:.1f} times over.",
        remedy("rereads", case.format_of(path)),
        bytes_reread=repeated,
        bytes_read=total,
        file=path,
    )
