"""The remedy for each kind of finding, by the format of the file. `shared` has several writers."""

from __future__ import annotations

_RECHUNK = (
    "Rechunk the dataset so that a chunk matches what one access takes (h5repack -l CHUNK=...), or "
    "make the chunk cache hold all the chunks that it touches (rdcc_nbytes, H5Pset_chunk_cache)."
)
_PAGES = (
    "The database reads page by page. Give it a larger cache (in SQLite, PRAGMA cache_size or "
    "mmap_size), and add an index so that queries do not scan the table."
)
_TRANSACTIONS = (
    "The database writes and syncs at every commit. Put many changes in one transaction; in "
    "SQLite, also set PRAGMA journal_mode=WAL and synchronous=NORMAL."
)
_COLLECTIVE = (
    "Write collectively (MPI_File_write_all, or H5FD_MPIO_COLLECTIVE), so that the pieces are "
    "gathered into large writes; or give each process one block, or a file of its own."
)
_GATHERED = (
    "Put more data in each collective call, with a file view or a selection that covers many "
    "pieces. To force gathering, give MPICH the hints romio_cb_read=enable and "
    "romio_cb_write=enable, or Open MPI `--mca fcoll vulcan`."
)
_WHOLE_CHUNKS = "Write whole chunks at a time, and enlarge the chunk cache (rdcc_nbytes)."

_REMEDIES: dict[str, dict[str | None, str]] = {
    "small_reads": {
        "collective": _GATHERED,
        None: "Read 1 MiB or more at a time: enlarge the buffer, or read whole records. If the "
        "files themselves are small, pack them into shards.",
        "hdf5": "Read larger slices at a time, and rechunk the dataset into chunks of about 1 MiB "
        "(h5repack -l CHUNK=...).",
        "database": _PAGES,
        "archive": "Open the archive with a buffer of 1 MiB or more, as with "
        "open(path, 'rb', buffering=1 << 20), or tarfile's bufsize.",
    },
    "random_reads": {
        "collective": _GATHERED,
        None: "Read-ahead cannot help these. Shuffle shards, or within a buffer, and read each "
        "shard in order; or copy the file to a local SSD or to memory first.",
        "hdf5": _RECHUNK,
        "database": _PAGES,
    },
    "rereads": {
        None: "Keep the data in memory or on a node-local disk after the first pass. If every rank "
        "reads the same file, read it once and broadcast it.",
        "hdf5": _RECHUNK,
        "database": _PAGES,
    },
    "small_writes": {
        "collective": _GATHERED,
        None: "Gather the data, and write 1 MiB or more at a time.",
        "shared": _COLLECTIVE,
        "hdf5": _WHOLE_CHUNKS,
        "database": _TRANSACTIONS,
        "text": "Let the stream buffer its lines: do not flush after each, and do not run Python "
        "with -u or PYTHONUNBUFFERED.",
    },
    "random_writes": {
        "collective": _GATHERED,
        None: "Sort the pieces and write them in order, or build the file on a local disk and copy "
        "it when it is whole.",
        "shared": _COLLECTIVE,
        "hdf5": _WHOLE_CHUNKS,
        "database": _TRANSACTIONS,
    },
    "metadata_storm": {
        None: "Pack small files into shards, keep files open between samples, and list folders "
        "once, on one rank. On a parallel file system each lookup is a round trip to a shared "
        "server.",
        "database": "The database checks its files at every transaction. Put many statements in "
        "one.",
    },
    "sync_storm": {
        None: "Each sync waits for the device. Sync once for many writes, or only when the file "
        "is complete.",
        "hdf5": "Flush the file (H5Fflush) less often.",
        "database": _TRANSACTIONS,
    },
    "lock_waits": {
        None: "Hold the lock only while the file changes, take a shared one to read, or give each "
        "process a file of its own.",
        "hdf5": "HDF5 locks a file for as long as it is open. Open it read-only where you can, or "
        "use SWMR.",
        "database": "Keep transactions short. In SQLite, PRAGMA journal_mode=WAL lets readers go "
        "on while one process writes.",
    },
    "page_faults": {
        None: "Each fault is waited for in turn. Read the file once from start to end beforehand, "
        "or ask for it with madvise(MADV_WILLNEED); or copy it to a local disk.",
        "database": "Visit the keys in order, and leave read-ahead on if the database fits in "
        "memory; or copy it to a local disk first.",
    },
}


def remedy(kind: str, *formats: str | None) -> str:
    """That of the first format which has one of its own."""
    known = _REMEDIES[kind]
    return next((known[name] for name in formats if name and name in known), known[None])
