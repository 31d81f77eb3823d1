"""The jobs, and what was planted in each."""

from __future__ import annotations

from dataclasses import dataclass

NEVER = 3_600_000  # in milliseconds


@dataclass(frozen=True)
class Mount:
    """The latencies of slowfs.c, in milliseconds."""

    look: float = 0
    read: float = 0
    write: float = 0
    cached: bool = False


@dataclass(frozen=True)
class Case:
    name: str
    story: str
    kind: str | None  # of the planted cause; a healthy job has none
    command: str  # see recording._command
    inputs: str = ""  # a function of jobs/inputs.py
    mount: Mount | None = None  # at data/, which is otherwise on the machine's disk
    neighbour: str = ""  # a function of jobs/neighbour.py
    hangs: bool = False  # all its time after the last lap is lost
    start_up: bool = False  # the cause comes before the steps, so `run` judges it on the whole run
    cgroup: str = ""  # FILE=VALUE; such a case runs in the guest
    seconds: int = 4
    libraries: bool = False  # it needs packaging/deps/planted.pip

    @property
    def verdict(self) -> str:
        return "hung" if self.hangs else "slow" if self.kind else "healthy"


def torch(name: str, story: str, kind: str | None, command: str = "", **more: object) -> Case:
    command = command or f"train.py {name.replace('-', '_')}"
    return Case(name, story, kind, command, libraries=True, **more)


def ranks(name: str, story: str, kind: str | None, **more: object) -> Case:
    return torch(name, story, kind, f"torchrun {name.replace('-', '_')}", **more)


def python(name: str, story: str, kind: str | None, job: str = "", **more: object) -> Case:
    return Case(name, story, kind, f"analyse.py {job or name.replace('-', '_')}", **more)


def workflow(name: str, story: str, kind: str | None, **more: object) -> Case:
    return Case(name, story, kind, f"workflows.py {name.replace('-', '_')}", **more)


def team(name: str, story: str, kind: str | None, **more: object) -> Case:
    return Case(name, story, kind, f"teams.py {name.replace('-', '_')}", **more)


def stuck(name: str, story: str, kind: str, job: str = "", **more: object) -> Case:
    return python(name, story, kind, job, hangs=True, **more)


SAMPLES = {"inputs": "samples"}
SLOW_SAMPLES = {"inputs": "samples", "mount": Mount(read=10)}

# fmt: off
CASES = [
    torch("storage", "A DataLoader reads files from slow storage", "read",
          inputs="samples", mount=Mount(read=20)),
    torch("mapped", "A DataLoader reads a mapped file on slow storage", "read",
          inputs="array", mount=Mount(read=20, cached=True)),
    torch("zipped", "One of two zipped loaders reads from slow storage", "read", **SLOW_SAMPLES),
    torch("prefetch-thread", "A prefetching thread cannot keep up with slow storage", "read",
          **SLOW_SAMPLES),
    torch("scan", "A tree is scanned over and over before the first step", "metadata",
          inputs="samples", mount=Mount(look=1), start_up=True, seconds=7),
    torch("decode", "One worker decodes too slowly", "loader_cpu", **SAMPLES),
    torch("no-workers", "The trainer decodes, with `num_workers=0`", "loader_cpu", **SAMPLES),
    torch("slow-sample", "One slow sample holds up the batches behind it", "loader_cpu"),
    torch("restarts", "Workers are started again for each short epoch", "worker_start"),
    torch("pinned", "Four workers are pinned to one core", "cpu_contention"),
    torch("threads", "Four processes each start an OpenMP thread for every core", "cpu_contention"),
    torch("refcounts", "Reference counts copy the dataset into each worker", "memory"),
    torch("save", "`torch.save` every 10 steps", "checkpoint", inputs="samples",
          mount=Mount(write=1)),
    torch("async-save", "A thread that saves in the background holds the GIL", "gil"),
    torch("fork-lock", "Workers inherit a lock that is held", "lock", hangs=True),
    torch("import", "A short job imports PyTorch", "imports", "first_step.py", start_up=True),
    ranks("uneven-shards", "One of two gloo ranks runs out of data", "peer", hangs=True),
    ranks("rank-0-saves", "Rank 0 saves while the other waits", "checkpoint", mount=Mount(write=1)),
    ranks("collector", "Two ranks collect garbage at different times", "gc"),
    torch("trainer-start", "Hugging Face's Trainer starts on distilgpt2", "imports",
          "finetune.py start", start_up=True),
    torch("trainer-save", "Hugging Face's Trainer saves distilgpt2 every 2 steps", "checkpoint",
          "finetune.py save", seconds=10),

    python("thread-pool", "A thread pool reads from slow storage", "read", **SLOW_SAMPLES),
    python("process-pool", "A process pool reads from slow storage", "read", **SLOW_SAMPLES),
    python("fresh-pools", "A pool is spawned for each task", "worker_start"),
    python("stats", "Each step looks up files on a slow server", "metadata",
           inputs="samples", mount=Mount(look=1)),
    python("tar", "A tar shard is streamed in small reads", "read",
           inputs="shard", mount=Mount(read=2)),
    python("hdf5-chunks", "HDF5 rows are read from chunks of columns", "read",
           inputs="hdf5", mount=Mount(read=1), libraries=True),
    python("lmdb-lookups", "LMDB faults its pages in from slow storage", "read",
           inputs="store", mount=Mount(read=4, cached=True), libraries=True),
    python("sqlite-scan", "SQLite scans a table a page at a time", "read",
           inputs="database", mount=Mount(read=0.2)),
    python("sqlite-commits", "SQLite commits each row", "write",
           inputs="database", mount=Mount(write=2)),
    python("remote", "Each step asks a slow server", "peer", neighbour="server"),
    python("quota", "A cgroup allows a third of a core", "cpu_contention",
           cgroup="cpu.max=33000 100000"),
    Case("pipeline", "A shell pipeline reads from slow storage", "read", "pipeline.sh",
         **SLOW_SAMPLES),
    Case("journal", "A C program syncs each record", "write", "simulation journal"),
    Case("mutex", "A C program waits for a mutex", "lock", "simulation mutex"),
    Case("mpi-uneven", "One of two MPI ranks has three times the work", "peer", "mpirun uneven"),
    Case("mpi-interleaved", "MPI-IO writes interleaved records one by one", "write",
         "mpirun interleaved", mount=Mount(write=1)),
    Case("mpi-sieving", "MPI-IO writes strided records by data sieving", "write", "mpirun sieving",
         mount=Mount(write=10)),

    workflow("event-loop", "An asyncio program awaits reads from slow storage", "read",
             **SLOW_SAMPLES),
    workflow("converter", "Each step runs another program and waits for it", "peer"),
    workflow("back-pressure", "A queue is full, as its thread writes to slow storage", "write",
             mount=Mount(write=40)),
    workflow("shared-ledger", "Two processes take turns at a `flock`", "lock"),
    workflow("chatty-log", "`logging` writes each line to slow storage", "write",
             mount=Mount(write=2)),
    workflow("snapshots", "NumPy compresses the state into a file that is then renamed",
             "checkpoint", libraries=True),
    workflow("monitor", "A thread's statistics hold the GIL", "gil"),
    workflow("crowded", "Another program keeps every core busy", "cpu_contention",
             neighbour="crowd"),
    workflow("json-stream", "An IterableDataset parses JSON for a model on the CPU", "loader_cpu",
             libraries=True),
    workflow("full-pipe", "A parent waits for a child whose output it does not read", "peer",
             hangs=True),

    team("imap", "`Pool.imap` prepares data too slowly", "loader_cpu"),
    team("polled-queue", "The job polls a queue that a thread fills from slow storage", "read",
         **SLOW_SAMPLES),
    team("decompressor", "The job reads from a pipeline that reads slow storage", "read",
         **SLOW_SAMPLES),
    team("downloads", "A DataLoader's workers ask a slow web server", "peer",
         neighbour="web_server", libraries=True),
    team("shared-cache", "A Python thread sleeps with a lock held", "lock"),
    team("pickles", "The main loop pickles its state, and then writes it", "checkpoint"),
    team("object-graph", "A large heap is collected over and over", "gc"),
    team("python-threads", "Three threads interpret at once", "gil"),
    team("direct-reads", "Small direct reads go to the machine's disk", "read"),
    ranks("rank-1-reads", "One of two DDP ranks reads from slow storage", "read", **SLOW_SAMPLES),
    team("lost-task", "A pool's worker is killed, and its task is lost", "worker_death",
         hangs=True),
    team("crossed-locks", "Two processes each hold the `flock` that the other wants", "lock",
         hangs=True),
    team("early-join", "A parent joins a child that cannot empty its queue", "peer", hangs=True),
    team("stuck-worker", "A mount does not answer one of a DataLoader's workers", "read",
         inputs="samples", mount=Mount(read=NEVER), hangs=True, libraries=True),
    Case("mpi-deadlock", "Two MPI ranks both receive first", "peer", "mpirun deadlock", hangs=True),

    stuck("flock", "Another program holds a `flock`", "lock", neighbour="flock"),
    stuck("lockf", "Another program holds a `lockf`", "lock", neighbour="lockf"),
    stuck("polled-lock", "`filelock` polls a lock that is held", "lock", neighbour="flock",
          libraries=True),
    stuck("fifo-open", "Nobody opens a FIFO's other end", "peer", "fifo", inputs="fifo"),
    stuck("fifo-read", "Nobody writes to a FIFO", "peer", "fifo", inputs="fifo",
          neighbour="silent_writer"),
    stuck("socket", "A server does not answer", "peer", "remote", neighbour="silent_server"),
    stuck("dead-read", "A mount does not answer a read", "read",
          inputs="samples", mount=Mount(read=NEVER)),
    stuck("dead-mapping", "A mount does not answer a page fault", "read",
          inputs="array", mount=Mount(read=NEVER, cached=True)),
    stuck("full-shm", "A worker dies of a full `/dev/shm`", "worker_death"),
    stuck("out-of-memory", "A worker is killed for lack of memory", "worker_death",
          cgroup="memory.max=48M", seconds=8),

    torch("cached", "A DataLoader reads cached files", None, **SAMPLES),
    torch("prefetched", "Four workers hide slow storage", None, **SLOW_SAMPLES),
    torch("in-memory", "The data is in memory, with no workers", None),
    python("background-log", "A thread syncs a log that nobody waits for", None,
           mount=Mount(write=12)),
    python("computing-pool", "A process pool computes on every core", None),
    python("parquet", "Parquet is read by row groups", None, inputs="parquet", libraries=True),
    workflow("convolutions", "A model trains on the CPU, and its loader keeps up", None,
             libraries=True),
    workflow("futures", "A `ProcessPoolExecutor` computes many small tasks", None),
    workflow("producer", "A process fills a queue faster than the job empties it", None),
    team("map-reduce", "A pool computes on every core, and its parent adds up", None),
    team("hashing-threads", "A thread pool computes outside the GIL", None),
    team("blas", "NumPy computes on every core", None, libraries=True),
    team("heartbeat", "A paced loop has a thread that writes its status", None),
    team("quick-steps", "A DataLoader keeps up with steps of 25 ms", None, libraries=True),
    ranks("ddp", "Two DDP ranks keep in step", None),
    Case("mpi-even", "Two MPI ranks have the same work", None, "mpirun even"),
    Case("readahead", "A C program's thread reads ahead of it", None, "simulation readahead",
         inputs="array", mount=Mount(read=20)),
    Case("mpi-collective", "MPI-IO writes collectively", None, "mpirun collective"),
]
# fmt: on
BY_NAME = {case.name: case for case in CASES}
