"""inputs.py NAME: makes a job's input in the current folder."""

import io
import os
import sqlite3
import sys
import tarfile
from pathlib import Path


def samples() -> None:
    for n in range(512):
        path = Path(f"samples/{n % 16}/{n}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(32 << 10))


def array() -> None:
    with open("array.bin", "wb") as file:
        file.truncate(16 << 30)


def shard() -> None:
    with tarfile.open("shard.tar", "w") as archive:
        for n in range(1000):
            member = tarfile.TarInfo(f"{n}.jpg")
            member.size = 6000
            archive.addfile(member, io.BytesIO(bytes(member.size)))


def database() -> None:
    with sqlite3.connect("records.db") as db:
        db.execute("CREATE TABLE records (key, value)")
        db.executemany("INSERT INTO records VALUES (?, ?)", ((n, bytes(900)) for n in range(12000)))


def hdf5() -> None:
    import h5py
    import numpy as np

    with h5py.File("frames.h5", "w") as file:
        file.create_dataset("frames", data=np.ones((4096, 4096), "f4"), chunks=(4096, 256))


def store() -> None:
    import lmdb

    with lmdb.open("store", map_size=1 << 30, sync=False) as db, db.begin(write=True) as change:
        for n in range(20000):
            change.put(b"%d" % n, bytes(3000))


def parquet() -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"value": range(400_000)}), "table.parquet", row_group_size=20_000)


def fifo() -> None:
    os.mkfifo("feed")


globals()[sys.argv[1]]()
