"""The finding about an HDF5 chunk shape that fits the access badly."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from math import prod

from ..trace import Row
from ..transfers import SMALL
from ..units import plural, size, times
from .case import Case, finding

Shape = tuple[int, ...]

WASTEFUL = 4
LEAST_WASTE = 1 << 20
MANY_CHUNKS, MANY_PIECES, PIECES_A_CALL = 20, 100, 16
# HDF5 reads a chunk whole and caches it only if it fits the cache, which is 1 MiB by default.
SMALLEST_CHUNK, LARGEST_CHUNK = 4 << 10, 1 << 20
_SHAPE = re.compile(r"[1-9][0-9]{0,18}(x[1-9][0-9]{0,18}){0,31}")

# Sums enclose nothing. A file's calls then stand in, if it has only one dataset in use.
ACCESSES = """
WITH used AS (
    SELECT file, dataset, direction, sum(calls) AS calls, sum(counted) AS ns, sum(bytes) AS bytes,
        sum(total_arg(args, 'elements', calls)) AS elements,
        arg_max(args, (duration, args::VARCHAR)) AS slowest,
        sum(posix_bytes_read + posix_bytes_written) AS inside_bytes,
        sum(posix_reads + posix_writes) AS inside_calls, bool_or(aggregated) AS summed,
        count(*) OVER (PARTITION BY file) = 1 AS is_alone
    FROM level_calls WHERE level = 'hdf5' AND is_transfer AND dataset IS NOT NULL
    GROUP BY file, dataset, direction
), beneath AS (
    SELECT file, sum(size) AS bytes, sum(calls) AS calls, bool_or(aggregated) AS summed
    FROM posix_beneath WHERE op IN ('read', 'write') GROUP BY file
)
SELECT file, path, dataset, direction, used.calls, ns, used.bytes, elements,
    unnest(json_transform(slowest, '{"shape":"VARCHAR","chunk":"VARCHAR","box":"VARCHAR",
        "selection":"VARCHAR","filters":"VARCHAR","type_size":"BIGINT",
        "chunk_cache":"BIGINT"}')),
    CASE WHEN used.summed OR beneath.summed THEN beneath.bytes ELSE inside_bytes END AS moved,
    CASE WHEN used.summed OR beneath.summed THEN beneath.calls ELSE inside_calls END AS pieces
FROM used JOIN beneath USING (file) JOIN files USING (file)
WHERE (is_alone OR NOT (used.summed OR beneath.summed)) AND used.bytes > 0
ORDER BY ns DESC, path, dataset
"""


def parse_shape(text: str | None) -> Shape:
    return tuple(map(int, text.split("x"))) if text and _SHAPE.fullmatch(text) else ()


def spell(shape: Shape) -> str:
    return "x".join(map(str, shape))


def chunks_under(box: Shape, chunk: Shape) -> int:
    """The fewest that an access can touch."""
    return prod(-(-length // side) for length, side in zip(box, chunk))


def fitting_chunk(box: Shape, shape: Shape, type_size: int) -> Shape:
    """The access itself, cut across its outer dimensions or widened along its inner ones."""
    sides = list(box)
    for n in range(len(sides)):
        while sides[n] > 1 and prod(sides) * type_size > LARGEST_CHUNK:
            sides[n] = -(-sides[n] // 2)
    for n in reversed(range(len(sides))):
        while sides[n] < shape[n] and prod(sides) * type_size < SMALLEST_CHUNK:
            sides[n] = min(2 * sides[n], shape[n])
    return tuple(sides)


def chunk_shapes(case: Case) -> Iterator[Row]:
    if not case.trace.has_libraries:
        return
    misfits = [(row, found) for row in case.trace.rows(ACCESSES) if (found := _misfit(row))]
    if not misfits:
        return
    case.explained[[row["file"] for row, _ in misfits]] = True
    case.choose_of_library(
        "level = 'hdf5' AND hash(file, dataset, direction) IN (SELECT hash(unnest(?::INTEGER[]), "
        "unnest(?::VARCHAR[]), unnest(?::VARCHAR[])))",
        *([row[key] for row, _ in misfits] for key in ("file", "dataset", "direction")),
    )
    found = misfits[0][1]
    found["cost_s"] = case.cost()
    if others := len({(row["file"], row["dataset"]) for row, _ in misfits}) - 1:
        found["evidence"] += f" {plural(others, 'other dataset')} fit badly too."
    yield found


def _misfit(row: Row) -> Row | None:
    shape, chunk, box = (parse_shape(row[key]) for key in ("shape", "chunk", "box"))
    item, calls, pieces = row["type_size"] or 0, row["calls"], row["pieces"]
    # The box around scattered elements says little of them.
    is_dense = row["selection"] in ("all", "block")
    if not (is_dense and item > 0 and len(shape) == len(chunk) == len(box) > 0):
        return None
    better = fitting_chunk(box, shape, item)
    asked = max(1, row["elements"] * item if row["elements"] else row["bytes"])
    chunk_bytes, touched = prod(chunk) * item, chunks_under(box, chunk)
    # A compressed chunk is small on disk, but all of it is unpacked.
    unpacked = min(pieces, calls * touched) * chunk_bytes if row["filters"] else 0
    work = max(row["moved"] or 0, unpacked)
    wastes = (
        work >= max(WASTEFUL * asked, asked + LEAST_WASTE)
        and pieces >= MANY_CHUNKS
        and touched * prod(chunk) >= WASTEFUL * chunks_under(box, better) * prod(better)
    )
    scatters = (
        pieces >= max(MANY_PIECES, PIECES_A_CALL * calls)
        and (chunk_bytes if row["filters"] else work / pieces) < SMALL
        and better != chunk
    )
    if not (wastes or scatters):
        return None
    op = row["direction"]
    effect = f"HDF5 made {pieces:,} system calls of {size((row['moved'] or 0) / pieces)} each"
    if wastes:
        verb = "unpacked or packed" if unpacked > (row["moved"] or 0) else "moved"
        effect = f"HDF5 {verb} {size(work)}, {times(work / asked)} as much"
    return finding(
        "chunk_shape",
        "HDF5 chunks do not fit the access",
        0,
        f"{row['dataset']} in {row['path']} has chunks of {spell(chunk)}, and a {op} takes "
        f"{spell(box)}, from {plural(touched, 'chunk')}. For {size(asked)} in "
        f"{plural(calls, op)}, {effect}.",
        _remedy(row, better, touched * chunk_bytes if wastes else 0),
        file=row["path"],
        dataset=row["dataset"],
        chunk=spell(chunk),
        access=spell(box),
        better_chunk=spell(better),
        cache_bytes=touched * chunk_bytes,
        amplification=work / asked,
        posix_calls=pieces,
    )


def _remedy(row: Row, better: Shape, cache: int) -> str:
    is_netcdf = re.search(r"\.nc4?$", row["path"])
    how = "nc_def_var_chunking" if is_netcdf else f"H5Pset_chunk, or chunks={better} in h5py"
    advice = f"Create the dataset with chunks of {spell(better)} ({how})."
    if row["direction"] == "read" and not is_netcdf:
        layout = shlex.quote(f"{row['dataset']}:CHUNK={spell(better)}")
        advice += f" `h5repack -l {layout} OLD NEW` converts the file."
    if cache > (row["chunk_cache"] or 0):
        setting = "nc_set_var_chunk_cache" if is_netcdf else "H5Pset_chunk_cache, rdcc_nbytes"
        advice += (
            f" If one call goes on where the last ended, a chunk cache of {size(cache)} or more "
            f"also helps ({setting})."
        )
    return advice
