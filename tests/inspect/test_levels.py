"""HDF5, MPI-IO and POSIX, in traces built by hand. test_parallel_io.py has real programs."""

import json
import random

import pytest
from dftracer_inspect.findings.chunks import LARGEST_CHUNK, fitting_chunk
from dftracer_inspect.tables import tables
from dftracer_inspect.why.libraries import MEETING, LibraryCall, LibraryCalls
from pfw import Process, digest

PATH, MIB = "/data/a.h5", 1 << 20
FILE = digest(PATH)


def rank_of(number, host="node1"):
    process = Process(10 + number, host)
    process.note("PR", "rank", str(number))
    return process.add("MPI_Init", "env", 0, 1, ret=0)


def fast_calls(process, dur):
    process.add("MPI_Allreduce", "collective", 2, 0, dft_cnt=9, dur_sum=dur, span=dur, bytes_sum=72)
    process.records[-1].update(ph="C", tid=0)
    process.events += 8


def test_each_level_has_its_time_and_bytes_and_no_byte_counts_twice(tmp_path, summary, sql, cli):
    process = rank_of(0)
    process.io("open", PATH, 12, 2, ret=3).add("MPI_File_open", "MPIIO", 11, 5, fhash=FILE, ret=0)
    process.add("H5Fcreate", "h5f", 10, 10, fhash=FILE, ret=1 << 56)
    process.io("pread", PATH, 120, 10, ret=4000).io("pwrite", PATH, 140, 20, ret=4000)
    process.add("MPI_File_write_at", "MPIIO", 110, 60, fhash=FILE, bytes=2000, ret=0)
    process.add("H5Dwrite", "h5d", 100, 100, fhash=FILE, bytes=1000, dataset="/x", ret=0)
    process.add("H5Dwrite", "h5d", 200, 0, fhash=FILE, dataset="/x", ret=-1, failed=1)
    # The program's own reading of that file, and its own region of a like name, are at no level.
    process.io("open", PATH, 300, 1, ret=3).io("read", PATH, 310, 10, ret=77)
    process.add("MPI_Barrier", "collective", 400, 5, level=1)
    fast_calls(process, 7)
    found = summary(process.save(tmp_path))

    keys = ("level", "time_s", "own_time_s", "calls", "bytes_read", "bytes_written")
    assert [tuple(row[key] for key in keys) for row in found["levels"]] == [
        ("hdf5", 110e-6, 45e-6, 3, 0, 1000),
        ("mpiio", 65e-6, 33e-6, 2, 0, 2000),
        ("posix", 32e-6, 32e-6, 3, 4000, 4000),
    ]
    assert [
        (r["upper"], r["lower"], r["ratio"], r["write_ratio"]) for r in found["amplification"]
    ] == [
        ("hdf5", "mpiio", 2, 2),
        ("mpiio", "posix", 4, 2),
    ]
    assert [(row["dataset"], row["posix_bytes"]) for row in found["datasets"]] == [("/x", 8000)]
    assert (found["bytes_read"], found["bytes_written"]) == (4077, 4000)
    assert (found["io_time_s"], found["problems"], found["notes"]) == (43e-6, [], [])
    assert [row["name"] for row in found["regions"]] == ["MPI_Barrier"]
    query = """SELECT level, sum(size), sum(bytes), (SELECT sum(posix_bytes_written)
            FROM library_calls c WHERE c.level = events.level)
        FROM events WHERE direction = 'write' GROUP BY level ORDER BY level"""
    assert sql(query, tmp_path) == [
        ("hdf5", None, 1000, 4000),
        ("mpiio", None, 2000, 4000),
        ("posix", 4000, 4000, None),
    ]
    assert [table.rows[-1][0] for table in tables(found) if table.title == "Amplification"] == [
        "MPI-IO and POSIX"
    ]
    cli("report", tmp_path, "-o", tmp_path / "page.html", "--from", "50us")
    assert "<h2>Amplification</h2>" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("datatype, written", [(0x4C00080B, 800), (94_000_000_000_000, None)])
def test_dftracers_own_events_name_no_file_and_no_bytes(tmp_path, summary, datatype, written):
    process = Process()
    del process.records[2]["args"]["format"]
    nested = {"level": 2, "p_idx": 1, "ret": 0}
    process.io("pwrite", PATH, 30, 10, ret=1600, level=4, p_idx=3)
    process.add("MPI_File_write_at", "MPIIO", 20, 30, count=100, datatype=datatype, **nested)
    process.add("MPI_Comm_rank", "comm", 12, 2, **nested).add("H5Sclose", "h5s", 60, 10, **nested)
    process.add("H5Dwrite", "h5d", 10, 90, dset_id=5, **nested).io("read", "/data/b", 200, 5, ret=9)
    found = summary(process.save(tmp_path))
    assert [(r["level"], r["call_time_s"], r["bytes_written"]) for r in found["levels"]] == [
        ("hdf5", 90e-6, None),
        ("mpiio", 30e-6, written),
        ("posix", 10e-6, 1600),
    ]
    assert [row["ratio"] for row in found["amplification"]] == [None, written and 2]
    assert (found["bytes_written"], found["bytes_read"], found["regions"]) == (1600, 9, [])
    assert {row["layer"]: row["bytes"] for row in found["layers"]}["hdf5"] is None
    assert "no bytes and no amplification" in found["notes"][-1]


def test_one_aggregator_is_a_finding_only_for_several_hosts(tmp_path, summary):
    for hosts in ("aa", "ab"):
        (tmp_path / hosts).mkdir()
        for number, host in enumerate(hosts):
            process = rank_of(number, host)
            process.io("pwrite", PATH, 20, 50, ret=0 if number else 8 * MIB, offset=0)
            process.add("MPI_File_write_all", "MPIIO", 10, 90, fhash=FILE, bytes=4 * MIB, ret=0)
            process.save(tmp_path / hosts)
    assert summary("--all-findings", tmp_path / "aa")["findings"] == []
    (found,) = summary("--all-findings", tmp_path / "ab")["findings"]
    assert found["kind"] == "one_aggregator" and "cb_nodes=2" in found["remedy"]


def test_writes_are_aligned_to_stripes_where_those_are_known(tmp_path, summary):
    """Records of half a stripe, so two ranks share every stripe and no block."""
    ranks = [rank_of(number) for number in range(2)]
    for n in range(40):
        ranks[n % 2].io("pwrite", PATH, 10 * n, 9, ret=2 * MIB, offset=2 * n * MIB)
    for process in ranks:
        process.save(tmp_path)
    assert summary("--all-findings", tmp_path)["findings"] == []
    stripes = [{"start": 0, "end": -1, "stripe_size": 4 * MIB, "stripe_count": 8}]
    ranks[0].note("FL", FILE, "lustre", components=stripes)
    ranks[0].records.insert(1, ranks[0].records.pop())
    ranks[0].save(tmp_path)
    (found,) = summary("--all-findings", tmp_path)["findings"]
    assert (found["data"]["misaligned_writes"], found["data"]["alignment"]) == (40, 4 * MIB)
    assert found["cost_s"] == pytest.approx(360e-6) and "lfs setstripe" in found["remedy"]


def why_of(folder, cli, *processes):
    for process in processes:
        process.save(folder)
    return json.loads(cli("why", "--json", folder).out)


def collective_write(number, arrives, writes=0):
    """All leave the call at 100 ms."""
    process = rank_of(number)
    process.io("pwrite", PATH, 100_000 - writes, writes, ret=MIB * bool(writes))
    return process.add("MPI_File_write_all", "MPIIO", arrives, 100_000 - arrives, fhash=FILE, ret=0)


def test_why_tells_a_late_rank_from_a_slow_write(tmp_path, cli):
    late = [collective_write(0, 10_000, 1_000), collective_write(1, 10_000)]
    found = why_of(tmp_path, cli, *late, collective_write(2, 99_000))
    ((kind, rank, share),) = [(c["kind"], c["rank"], c["share"]) for c in found["causes"]]
    assert (found["verdict"], kind, rank, share) == (
        "slow",
        "peer",
        2,
        pytest.approx(0.89, abs=0.02),
    )
    assert "MPI_File_write_all" in found["causes"][0]["evidence"]
    # Nothing shows whether the late rank ran or slept, or where.
    assert "is outside MPI" in found["causes"][0]["evidence"] and "stack" not in found["causes"][0]

    slow = [collective_write(0, 10_000), collective_write(1, 10_000)]
    (cause,) = why_of(tmp_path, cli, *slow, collective_write(2, 10_000, 89_000))["causes"]
    assert (cause["kind"], cause["file"], cause["share"]) == ("write", PATH, pytest.approx(0.89))


def test_starting_mpi_is_no_exchange_of_data(tmp_path, cli):
    ranks = [rank_of(number).add("MPI_Init_thread", "env", 2, 100_000, ret=0) for number in (0, 1)]
    text = json.dumps(why_of(tmp_path, cli, *ranks)["causes"])
    assert "starting or ending MPI" in text and "Send less" not in text


def test_a_wait_for_nonblocking_io_is_io(tmp_path, cli):
    ranks = [rank_of(number) for number in range(2)]
    for process in ranks:
        process.io("pwrite", PATH, 10_000, 90_000, ret=MIB, tid=99)
        process.add("MPI_File_iwrite", "MPIIO", 9_990, 10, fhash=FILE, bytes=MIB, ret=0)
        process.add("MPI_Wait", "p2p", 10_000, 90_000, fhash=FILE, io_requests=1, ret=0)
    assert [cause["kind"] for cause in why_of(tmp_path, cli, *ranks)["causes"]] == ["write"]


def test_a_receive_waits_for_the_rank_that_it_names(tmp_path, cli):
    ranks = [rank_of(number).io("stat", PATH, 100_000, 1) for number in range(3)]
    ranks[0].add("MPI_Recv", "p2p", 40_000, 60_000, comm="world", source=2, ret=0)
    (cause,) = why_of(tmp_path, cli, *ranks)["causes"]
    assert (cause["kind"], cause["rank"]) == ("peer", 2)


@pytest.mark.parametrize("ending, verdict", [({"ret": 0}, "slow"), ({"unfinished": 1}, "hung")])
def test_only_calls_that_never_returned_are_a_hang(tmp_path, cli, ending, verdict):
    ranks = [rank_of(number).add("MPI_Recv", "p2p", 1000, 5 * 10**6, **ending) for number in (0, 1)]
    assert why_of(tmp_path, cli, *ranks)["verdict"] == verdict


def test_the_innermost_call_is_found_at_every_moment():
    rng = random.Random(18)

    def fill(start, end):
        while (start := start + rng.randrange(3)) < end - 1:
            until = rng.randrange(start + 1, end)
            yield LibraryCall(start * 10**5, until * 10**5, MEETING, "", "", None, None, False)
            yield from fill(start, until)
            start = until

    for _ in range(50):
        calls = list(fill(0, 40))
        found = LibraryCalls(calls)
        for time in range(0, 40 * 10**5, 10**5):
            around = [call for call in calls if call.start <= time < call.end]
            assert found.at(time) is (around[-1] if around else None)
            assert not around or around[-1].outermost is around[0]


def test_the_advised_chunk_fits_the_dataset_and_the_cache():
    rng = random.Random(18)
    for _ in range(500):
        shape = tuple(rng.choice((1, 3, 100, 10**6)) for _ in range(rng.randint(1, 4)))
        box, size = tuple(rng.randint(1, side) for side in shape), rng.choice((1, 8, 24))
        for side, limit in zip(fitting_chunk(box, shape, size), shape):
            assert 1 <= side <= limit
            size *= side
        assert size <= LARGEST_CHUNK
