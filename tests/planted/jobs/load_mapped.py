"""Makes or loads a safetensors model, an Arrow data set or an lmdb: (make | load) KIND FOLDER.

Loading prints the seconds that it took by its own clock, imports apart.
"""

import os
import random
import shutil
import sys
import time
from pathlib import Path

import lmdb
import numpy
import pyarrow
import pyarrow.ipc
from safetensors import safe_open

RECORDS = 6000


def make_safetensors(folder):
    (model,) = Path(sys.prefix, "models").rglob("model.safetensors")
    shutil.copy(model, folder)


def load_safetensors(folder):
    """Leaves out some layers, as a rank of a pipeline does."""
    with safe_open(folder / "model.safetensors", "numpy") as model:
        for name in model.offset_keys():
            if ".h." in name and ".h.3." not in name:
                model.get_tensor(name)


def make_arrow(folder):
    random_numbers = numpy.random.default_rng(1)
    schema = pyarrow.schema((name, pyarrow.int64()) for name in "abc")
    for shard in range(4):
        with pyarrow.ipc.new_stream(str(folder / f"data-{shard}.arrow"), schema) as writer:
            for _ in range(4):
                columns = [random_numbers.integers(1 << 40, size=1 << 19) for _ in schema]
                writer.write_batch(pyarrow.record_batch(columns, schema=schema))


def load_arrow(folder):
    """As Hugging Face's datasets does, and then two columns of three."""
    for path in sorted(folder.iterdir()):
        table = pyarrow.ipc.open_stream(pyarrow.memory_map(str(path))).read_all()
        for chunk in (*table["a"].chunks, *table["b"].chunks):
            numpy.frombuffer(chunk.buffers()[1], numpy.int64).sum()


def make_lmdb(folder):
    with lmdb.open(str(folder), map_size=1 << 30) as store, store.begin(write=True) as change:
        for n in range(RECORDS):
            change.put(b"%08d" % n, os.urandom(10_000))


def load_lmdb(folder):
    store = lmdb.open(str(folder), readonly=True, lock=False, readahead=False)
    with store, store.begin() as view:
        for n in random.Random(1).sample(range(RECORDS), RECORDS // 4):
            view.get(b"%08d" % n)


if __name__ == "__main__":
    start = time.perf_counter()
    globals()[f"{sys.argv[1]}_{sys.argv[2]}"](Path(sys.argv[3]))
    print(time.perf_counter() - start)
