"""Findings about MPI-IO and HDF5, from a real program: each habit, and then its advised cure."""

import json
import os
import shlex
import statistics
import subprocess

import pytest
from support.tracer import BUILD, ROOT, VENVS, Tracer, wait_until
from support.wrapped import LOCAL

SOURCE = ROOT / "tests/inspect/programs/parallel_io.c"
MIB = 1 << 20
PIECES, ASKED = 2000, 2_000_000
soak = pytest.mark.soak


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("parallel_io") / "parallel_io"
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "hdf5-mpich"], text=True)
    subprocess.run(["cc", "-o", path, SOURCE, *flags.split()], check=True)
    return path


class Jobs:
    def __init__(self, tracer, program, summary):
        self.tracer, self.program, self._summary = tracer, program, summary
        self.launcher, self.runs, self.last = ["mpirun.mpich", "-hosts", "127.0.0.1"], 0, None
        # ROMIO does not know every file system that a test may be on.
        tracer.env.update(LOCAL, ROMIO_FSTYPE_FORCE="ufs:")

    def command(self, words, ranks=2, ending=None):
        name = f"data/a.{ending or ('h5' if words.startswith('h5') else 'bin')}"
        is_serial = words.startswith(("h5_create", "h5_columns", "h5_whole"))
        return *self.launcher, "-n", 1 if is_serial else ranks, self.program, name, *words.split()

    def fill(self, size=16 * MIB):
        (self.tracer.data / "a.bin").write_bytes(bytes(size))

    def record(self, words, *flags, ranks=2):
        """Several runs may be given, by the endings of their files."""
        self.runs += 1
        runs = words.items() if isinstance(words, dict) else [(None, words)]
        commands = (map(str, self.command(each, ranks, ending)) for ending, each in runs)
        flags = "-o", f"{self.runs}/t", "-d", "data", "--layers", "mpi,hdf5", *flags
        self.tracer.run("sh", "-ec", "\n".join(map(shlex.join, commands)), flags=flags)
        self.last = self.tracer.folder / str(self.runs)
        return self.last

    def summary(self, *arguments, **options):
        """With its findings and levels by name. Those that depend on times are left out."""
        found = self._summary("--all-findings", self.record(*arguments, **options))
        timed = ("straggler", "slow_mount", "lock_waits", "checkpoints", "metadata_storm")
        found["findings"] = {f["kind"]: f for f in found["findings"] if f["kind"] not in timed}
        assert found["problems"] == []
        return found | {row["level"]: row for row in found["levels"]}

    def only(self, kind, *arguments, **options):
        found = self.summary(*arguments, **options)
        assert list(found["findings"]) == [kind]
        return found | found["findings"][kind]

    def clean(self, *arguments, **options):
        found = self.summary(*arguments, **options)
        assert found["findings"] == {}
        return found


@pytest.fixture
def jobs(tracer, program, summary):
    return Jobs(tracer, program, summary)


def test_four_habits_of_mpi_io_and_their_cures(jobs, sql):
    def written():
        query = "SELECT file, level, sum(bytes) FROM events WHERE direction = 'write' GROUP BY ALL"
        return {(path.rpartition(".")[2], level): n for path, level, n in sql(query, jobs.last)}

    jobs.fill()
    habits = {"small": "pieces", "sieved": "write_view", "padded": "records header=100"}
    found = jobs.summary(habits | {"bin": "uneven"})["findings"]
    assert {kind: row["data"]["file"].rpartition(".")[2] for kind, row in found.items()} == {
        "independent_writes": "small",
        "data_sieving": "sieved",
        "misaligned_writes": "padded",
        "rank_imbalance": "bin",
    }
    data = {kind: row["data"] for kind, row in found.items()}
    small, sieved = data["independent_writes"], data["data_sieving"]
    assert (small["independent_writes"], small["small_writes"]) == (PIECES, PIECES)
    assert (sieved["write_amplification"], sieved["writers"]) == (1.999, 2)
    assert sieved["lock_calls"] >= 4
    assert [data["misaligned_writes"][key] for key in ("writes", "alignment")] == [32, 4096]
    assert [data["rank_imbalance"][key] for key in ("rank", "bytes")] == [1, 7 * MIB]
    assert "MPI_File_write_all" in found["independent_writes"]["remedy"]
    assert "hint romio_ds_write=disable " in found["data_sieving"]["remedy"]
    assert "Pad the header" in found["misaligned_writes"]["remedy"]
    sizes = written()
    assert (sizes["sieved", "mpiio"], sizes["sieved", "posix"]) == (ASKED, 2 * (ASKED - 1000))

    cures = {"sieved": "write_view collective=1", "padded": "records header=4096"}
    cured = jobs.clean(cures | {"bin": "even collective=1"})
    assert cured["mpiio"]["bytes_written"] == cured["bytes_written"] == ASKED + 8 * MIB
    assert (cured["posix"]["write_calls"], cured["bytes_read"]) == (1 + 32, 8 * MIB)


def test_all_reads_through_one_rank(jobs):
    """Its cure is `even`, above."""
    jobs.fill()
    found = jobs.only("one_rank", "funnel")
    assert (found["data"]["rank"], found["data"]["bytes"]) == (0, 8 * MIB)
    assert "MPI_File_read_at_all" in found["remedy"]


def test_a_chunk_shape_that_fits_the_access_badly(jobs):
    jobs.tracer.call(*jobs.command("h5_create rows=16 width=1024"))
    found = jobs.only("chunk_shape", "h5_columns")
    assert found["hdf5"]["bytes_read"] == 16 * 4096 and found["bytes_read"] > 48 * MIB
    assert (found["data"]["access"], found["data"]["better_chunk"]) == ("1024x1", "1024x1")
    assert "h5repack -l /grid:CHUNK=1024x1" in found["remedy"]

    jobs.tracer.call(*jobs.command("h5_create rows=1024 width=1"))
    cured = jobs.clean("h5_columns")
    assert cured["hdf5"]["bytes_read"] == 16 * 4096 and cured["bytes_read"] < 20 * 4096


@soak
def test_the_other_ways_that_the_advice_offers(jobs):
    found = jobs.only("independent_writes", "write_view romio_ds_write=disable")
    assert (found["data"]["independent_writes"], found["bytes_written"]) == (2, ASKED)
    jobs.fill()
    found = jobs.only("data_sieving", "read_view")
    assert found["data"]["read_amplification"] == 1.999 and "read_all" in found["remedy"]
    assert jobs.clean("read_view collective=1")["bytes_read"] == ASKED
    jobs.clean("even")
    jobs.clean("broadcast")

    jobs.tracer.call(*jobs.command("h5_create rows=16 width=1024 deflate=1"))
    found = jobs.only("chunk_shape", "h5_columns")
    assert "unpacked" in found["evidence"] and found["data"]["cache_bytes"] == 4 * MIB
    cached = jobs.only("chunk_shape", f"h5_columns cache={4 * MIB}")
    assert cached["posix"]["read_calls"] < found["posix"]["read_calls"] / 10
    assert "chunk cache" in found["remedy"] and "chunk cache" not in cached["remedy"]

    jobs.tracer.call(*jobs.command("h5_create rows=16 width=16"))
    assert jobs.only("chunk_shape", "h5_whole")["data"]["better_chunk"] == "256x1024"
    jobs.tracer.call(*jobs.command("h5_create rows=256 width=1024"))
    assert jobs.clean("h5_whole")["posix"]["read_calls"] < 20


@soak
def test_advice_for_parallel_hdf5_is_in_its_words(jobs):
    found = jobs.only("independent_writes", "h5_pieces")
    assert "H5Pset_dxpl_mpio" in found["remedy"]
    assert [row["level"] for row in found["levels"]] == ["hdf5", "mpiio", "posix"]
    assert found["hdf5"]["bytes_written"] == ASKED < found["bytes_written"] < ASKED + 4096
    assert jobs.clean("h5_view collective=1")["posix"]["write_calls"] < 10
    fallen_back = jobs.only("independent_writes", "h5_view collective=1 convert=1")
    assert "H5Pget_mpio_no_collective_cause" in fallen_back["remedy"]
    too_little = jobs.summary("h5_pieces collective=1")["findings"]
    assert "more data in each" in too_little["small_writes"]["remedy"]
    assert "H5Pset_alignment(fapl, 4096" in jobs.only("misaligned_writes", "h5_records")["remedy"]
    jobs.clean("h5_records align=4096")


@soak
def test_summed_calls_give_the_same_bytes_and_findings(jobs):
    found = jobs.only("independent_writes", "pieces", "--aggregate", "1s")
    assert (found["mpiio"]["bytes_written"], found["amplification"][0]["ratio"]) == (ASKED, 1)
    assert (found["mpiio"]["time_s"], found["bytes_written"]) == (None, ASKED)
    jobs.only("data_sieving", "write_view", "--aggregate", "1s")
    jobs.tracer.call(*jobs.command("h5_create rows=16 width=1024"))
    jobs.only("chunk_shape", "h5_columns", "--aggregate", "1s")


@soak
def test_advice_for_open_mpi(jobs):
    flags = "-I/usr/include/hdf5/serial", "-DH5Pset_fapl_mpio(...)=0", "-DH5Pset_dxpl_mpio(...)=0"
    jobs.program = jobs.tracer.folder / "with_open_mpi"
    jobs.tracer.call("mpicc.openmpi", *flags, "-o", jobs.program, SOURCE, "-lhdf5_serial")
    jobs.launcher = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]
    # It sieves only to read.
    assert jobs.only("independent_writes", "write_view")["bytes_written"] == ASKED
    assert jobs.clean("write_view collective=1", ranks=3)["bytes_written"] == 3_000_000
    # For two ranks, it does not gather unless it is told to.
    ungathered = jobs.summary("write_view collective=1")["findings"]["small_writes"]
    assert "--mca fcoll vulcan" in ungathered["remedy"]
    jobs.launcher += ["--mca", "fcoll", "vulcan"]
    assert jobs.clean("write_view collective=1")["bytes_written"] == ASKED
    remedy = jobs.only("data_sieving", "read_view")["remedy"]
    assert jobs.clean("read_view collective=1")["bytes_read"] == ASKED
    jobs.launcher += remedy.partition("`mpirun ")[2].partition("`")[0].split()
    assert jobs.summary("read_view")["bytes_read"] == ASKED


@soak
def test_the_advised_chunks_help_h5py(tracer, summary):
    def read_rows(chunks, out):
        make = (
            f"File('data/a.h5', 'w').create_dataset('x', data=ones((4096, 512)), chunks={chunks})"
        )
        python = VENVS / "core/bin/python", "-c"
        tracer.call(*python, f"from h5py import File; from numpy import ones; {make}.file.close()")
        read = "import h5py; x = h5py.File('data/a.h5', rdcc_nbytes=1 << 20)['x']"
        flags = "-o", f"{out}/t", "-d", "data", "--layers", "hdf5"
        tracer.run(*python, f"{read}; [x[n] for n in range(0, 4096, 256)]", flags=flags)
        return summary("--all-findings", tracer.folder / out)

    before = read_rows((4096, 8), "before")
    (found,) = (row for row in before["findings"] if row["kind"] == "chunk_shape")
    after = read_rows(found["remedy"].partition("chunks=")[2].partition(" in h5py")[0], "after")
    assert "chunk_shape" not in [row["kind"] for row in after["findings"]]
    assert after["bytes_read"] < before["bytes_read"] / 100


@pytest.fixture
def distant(request, program, services, folder, summary):
    """Jobs whose data is on a mount that takes some milliseconds for each request."""
    delays = [1000 * getattr(request, "param", 1)] * 2
    with Tracer(folder, services("auto").socket) as tracer:
        (folder / "backing").mkdir()
        tracer.spawn(BUILD / "tests/planted/slowfs", "backing", tracer.data, 0, *delays, 0)
        wait_until(tracer.data.is_mount)
        yield Jobs(tracer, program, summary)
        subprocess.run(["umount", "--lazy", tracer.data], check=True)


def gain(jobs, habit, cure, before=lambda words: None):
    """How many times as fast the cure is, by the program's own clock."""

    def seconds(words):
        before(words)
        return float(jobs.tracer.call(*jobs.command(words)).stdout)

    ratio = statistics.median(seconds(habit) / seconds(cure) for _ in range(3))
    print(f"{habit} -> {cure}: {ratio:.1f} times as fast")
    return ratio


@soak
@pytest.mark.parametrize(
    "distant, habit, cure, least",
    [
        (1, "pieces", "write_view collective=1", 5),
        (1, "h5_pieces", "h5_view collective=1", 5),
        (50, "write_view", "write_view collective=1", 1.5),
        (50, "uneven", "even", 1.2),
        (50, "funnel", "even collective=1", 1.2),
    ],
    indirect=["distant"],
)
def test_following_the_advice_saves_time(distant, habit, cure, least):
    distant.fill()
    assert gain(distant, habit, cure) > least


@soak
def test_the_advised_chunks_save_time(distant):
    def create(words):
        distant.tracer.call(*distant.command(words.replace("h5_columns", "h5_create")))

    assert (
        gain(distant, "h5_columns rows=16 width=1024", "h5_columns rows=1024 width=1", create) > 10
    )


@soak
def test_aligned_writes_spare_a_disk_its_reads(jobs):
    def evict(_):
        jobs.fill()
        with open(jobs.tracer.data / "a.bin", "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def blocks_read(words):
        evict(words)
        return os.wait4(jobs.tracer.spawn(*jobs.command(words)).pid, 0)[2].ru_inblock

    gain(jobs, "records header=100", "records header=4096", evict)
    # Each of the 33 edges is a page of eight sectors. The file system also reads its own blocks.
    assert blocks_read("records header=100") >= 33 * 8 > 4 * blocks_read("records header=4096")


@soak
@pytest.mark.parametrize("layers", ["mpi", "mpi,waits", "mpi,waits,stacks"])
@pytest.mark.parametrize(
    "mode, kind", [("late", "peer"), ("punctual", "write"), ("nonblocking", "write")]
)
def test_why_tells_a_late_rank_from_io(distant, cli, layers, mode, kind):
    (distant.tracer.folder / "backing/a.bin").write_bytes(bytes(32 * MIB))
    flags = "-o", "out/t", "-d", "data", "--layers", layers
    distant.tracer.run(*distant.command(f"{mode} cb_buffer_size=16384"), flags=flags)
    cause = json.loads(cli("why", "--json", distant.tracer.out).out)["causes"][0]
    assert cause["kind"] == kind
    assert cause["rank"] == 1 if mode == "late" else cause["file"].endswith("data/a.bin")
