"""The causes that are waits for files, in words: what it is, and what would help."""

from __future__ import annotations

from .. import units
from ..units import plural
from . import waiting
from .calls import KINDS, usual_name
from .charges import RUNNING, Charge, commonest
from .evidence import (
    Evidence,
    duration,
    either,
)
from .files import FileUse
from .job import MS, SECOND
from .libraries import LibraryCall
from .periods import is_stuck

_SMALL_CALL = 32 << 10
_LARGE_CALL = 1 << 20
_SLOW_CALL = MS
_SYNCS = ("fsync", "fdatasync", "sync", "msync")


def _library_call(charge: Charge) -> LibraryCall | None:
    call = charge.thread.library.at((charge.start + charge.end) // 2)
    return call and call.outermost


def _through_library(seen: Evidence, doing: str, use: FileUse) -> tuple[str, str] | None:
    """The program chooses what it asks of the library, and not the system calls beneath."""
    if seen.part(_library_call) < 0.5:
        return None
    site = commonest(seen.charges, lambda charge: (call := _library_call(charge)) and call.site)
    assert site
    name, path, dataset, is_chunked = site
    seen.cause.file = seen.cause.file or path
    what = f"{doing} {f'{dataset} of ' if dataset else ''}{use.label or path or 'a file'} in {name}"
    if use.calls:
        what += f": {plural(use.calls, 'system call')} of {units.size(use.size / use.calls)}"
        what += f" and {duration(use.ns / use.calls)} each"
    if is_chunked:
        advice = "Shape the dataset's chunks like the accesses, or take more in each call"
    elif use.size >= _LARGE_CALL * use.calls:
        advice = "Move less data, or spread it over more ranks and stripes"
    elif "_all" in name:
        advice = "Take more in each call, or raise the hint cb_buffer_size"
    elif seen.busiest.process.has_mpi:
        advice = "Take more in each call, and make the calls collective"
    else:
        advice = "Take more in each call"
    return what, f"{advice}; `dftracer-inspect summary` compares the levels."


def read(seen: Evidence) -> tuple[str, str]:
    use = seen.files("read")
    label = use.label or "files that were not recorded"
    is_remote = (use.fstype or "").startswith(waiting.SERVED)
    page_ins, paged_ns = use.by_name.get("page_in", (0, 0))
    is_faults = seen.part(lambda charge: charge.is_fault) > 0.5 or "major_fault" in use.by_name
    if is_faults or paged_ns > use.ns / 2:
        how = "its pages are fetched as they are touched"
        if use.mapped and paged_ns:
            each = use.mapped / page_ins
            how = (
                f"{units.size(use.mapped)} came from storage, {units.size(each)} at a time, at "
                f"{units.rate(use.mapped / paged_ns * SECOND)}"
            )
            if each >= 8 * _SMALL_CALL and not is_remote:
                advice = "Fetch it while other work goes on, or copy it to faster storage."
                return f"faults on mapped {label}: {how}", advice
        return (
            f"faults on mapped {label}: {how}",
            "Read it in one pass before use, or copy it to a local disk."
            if is_remote
            else "Touch it in order, read it ahead, or give the job the memory to keep it cached.",
        )
    if through := _through_library(seen, "reading", use):
        return through
    if not use.calls:
        return f"reading {label}", "Record with -d all to see the sizes of these reads."
    # The read that finds the end of a file belongs to the one before it, unless the job polls.
    reads = use.calls - use.empty if 3 * use.empty <= 2 * use.calls else use.calls
    each = use.size / reads
    facts = [f"{duration(use.ns / reads)} a read of {units.size(each)}"]
    if use.files > 1 and use.calls <= 8 * use.files:
        facts = [f"{duration(use.ns / use.files)} a file"]
    facts.append(units.rate(use.size / max(1, use.ns) * SECOND))
    is_cached = use.fetched is not None and use.fetched < use.size / 10
    if use.fetched is not None and use.size:
        cached = max(0, 1 - use.fetched / use.size)
        facts.append("none from cache" if cached < 0.05 else f"{cached:.0%} from cache")
    elif use.waited is not None:
        is_cached = not use.waited
        facts.append(f"{use.waited:,} of {plural(use.calls, 'read')} waited")
    if "hdf5" in seen.stack.traits:
        advice = "shape the dataset's chunks like the reads, or enlarge the chunk cache"
    elif "sqlite" in seen.stack.traits:
        advice = "add an index, raise the database's cache_size, or query a local copy"
    elif is_cached and each < _SMALL_CALL:
        advice = "read in larger pieces"
    elif is_cached:
        advice = "read less, or keep what was read: the time goes on copying from the cache"
    elif use.files >= 8 and use.size / use.files < 4 << 20:
        advice = "pack the files into shards" + (
            ", or copy them to a local disk" if is_remote else ""
        )
    elif each < 8 * _SMALL_CALL:
        advice = "read in larger pieces" + (", or from a local copy" if is_remote else "")
    else:
        advice = "copy the data to faster storage"
    return f"reading {label}: {', '.join(facts)}", either(seen.more_workers(is_cached), advice)


def metadata(seen: Evidence) -> tuple[str, str]:
    use = seen.files("metadata")
    label = use.label or "files that were not recorded"
    if not use.calls:
        call = commonest(seen.charges, lambda c: c.wait and c.wait.call) or "lookups"
        return f"{usual_name(call)} of {label}", "Record with -d all to see these calls."
    names = sorted(use.by_name, key=lambda name: -use.by_name[name][1])
    names = [name for name in names[:2] if use.by_name[name][1] >= use.ns / 5] or names[:1]
    tallies = [(name, *use.by_name[name]) for name in names]
    calls = " and ".join(
        f"{count:,} {name} of {duration(ns / count)}" for name, count, ns in tallies
    )
    failed = f", {units.share(use.failed, use.calls)} failing" if use.failed > use.calls / 3 else ""
    if names[0] in ("unlink", "rename", "mkdir", "rmdir"):
        advice = "make and remove fewer files, or keep them on a local disk"
    elif names[0] in ("open", "close"):
        reopened = use.by_name.get("open", (0, 0))[0] > 20 * use.files
        advice = "keep the files open" if reopened else "pack the files into shards"
    elif names[0] == "lseek":
        advice = "seek less: read in order, or in larger pieces"
    else:
        advice = "list the files once, and keep that list in an index file"
    is_loading = seen.part(lambda charge: charge.for_data) > 0.5
    workers = seen.more_workers(use.ns < use.calls * _SLOW_CALL / 10) if is_loading else None
    return f"looking up {label}: {calls} each{failed}", either(workers, advice)


def write(seen: Evidence) -> tuple[str, str]:
    use = seen.files("write")
    label = use.label or "files that were not recorded"
    syncs, synced = (sum(use.by_name.get(name, (0, 0))[n] for name in _SYNCS) for n in (0, 1))
    if 2 * synced <= use.ns and (through := _through_library(seen, "writing", use)):
        return through
    if not use.calls:
        return f"writing {label}", "Record with -d all to see the sizes of these writes."
    if synced > use.ns / 2:
        return (
            f"syncing {label}: {plural(syncs, 'sync')} of {duration(synced / syncs)} each, "
            f"one for every {units.size(use.size / syncs)}",
            "Sync less often: put many writes, or many rows, in one commit.",
        )
    writes = max(1, use.calls - syncs)
    each = use.size / writes
    if "sqlite" in seen.stack.traits:
        advice = "Put many rows in one transaction."
    elif each < _SMALL_CALL:
        advice = "Gather the writes into larger ones."
    else:
        advice = "Write less, write in the background, or write to faster storage."
    return (
        f"writing {label}: {plural(writes, 'write')} of {units.size(each)}, "
        f"{duration((use.ns - synced) / writes)} each",
        advice,
    )


def checkpoint(seen: Evidence) -> tuple[str, str]:
    use = seen.files("write")
    starts = seen.stretches()
    in_io = seen.part(lambda charge: charge.state in KINDS)
    size = f" for {units.size(use.size / len(starts))}" if use.size else ""
    running = seen.part(lambda charge: charge.state == RUNNING)
    split = f", {running:.0%} of it serialising" if running > 0.2 else ""
    return (
        f"saving {use.label or 'its state'} {seen.how_often(starts)}{size}{split}",
        "Save less often, or in the background"
        + (", or to faster storage." if in_io >= running else " from another process."),
    )


def dead_mount(seen: Evidence) -> tuple[str, str]:
    charge = max(filter(is_stuck, seen.charges), key=lambda c: c.ns, default=seen.charges[0])
    call = charge.thread.calls.around(charge.start, charge.end)
    file = charge.wait and charge.wait.file or call and call.file
    name = (
        usual_name(charge.wait.call or "fault") if charge.wait else call.name if call else "a call"
    )
    if not file:
        return f"{name} does not return", "Look at the host's file systems, and in dmesg."
    seen.cause.file = file.path
    mount = f"{file.mount} ({file.fstype})" if file.fstype else "its file system"
    if name == "open" and not file.fstype and not charge.wait:
        return (
            f"open of {file.path} does not return: it is a FIFO, or {mount} does not answer",
            "Start the FIFO's other end, or look at that file system's server.",
        )
    return (
        f"{name} of {file.path} does not return: {mount} does not answer",
        "Look at that file system's server, and in dmesg.",
    )
