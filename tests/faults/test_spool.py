"""--spool: traces wait on the node's disk, and move into place at the end."""

import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest
from support.holdings import holdings, wait_for_holdings
from support.mounts import filled, mount_tmpfs
from support.processes import children_of
from support.tracer import wait_until
from support.traces import Trace, load_traces, totals, writes
from support.users import ALICE, TEAM, problems

NOTES = "dftracer-spool-*.txt"


@pytest.fixture
def spool(folder):
    """Shared, as /tmp is."""
    return mount_tmpfs(folder / "spool", "mode=1777")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def wait_for_spooled(spool, count=1):
    wait_until(lambda: sum(bool(path.stat().st_size) for path in spool.glob("*/*")) == count)


def noted_folder(output):
    (note,) = output.glob(NOTES)
    host, path = note.read_text().splitlines()[1].split(":", 1)
    assert host == socket.gethostname()
    return Path(path)


def test_the_output_is_not_touched_while_the_job_runs(alice, gated, spool):
    puppet, recording = alice.recorded_puppet("-o", gated.path / "t", "--spool", spool)
    with gated.hanging():
        puppet.do("write", 3, "data/parent")
        child = puppet.do("fork", 0, "data/child")
        puppet.do("reap", child)
        wait_for_spooled(spool, 2)
        (status,) = alice.recordings()
        assert gated.callers() == 0
    assert str(noted_folder(gated.backing)) == status["spool"]
    summary = alice.ctl("stop", recording).stderr
    assert {trace.path.name: writes(trace) for trace in load_traces(gated.backing)} == {
        f"t-puppet-{puppet.pid}.pfw.gz": {"parent": 3},
        f"t-puppet-{child}.pfw.gz": {"child": 1},
    }
    assert f"{gated.path}/t-puppet-{child}.pfw.gz" in summary
    assert (len(names(gated.backing)), names(spool)) == (2, [])


def test_a_moved_file_is_as_if_written_in_place(user, service):
    alice = user(service, groups=[TEAM], umask=0o027)
    alice.out.mkdir()
    os.chown(alice.out, ALICE, TEAM)
    alice.out.chmod(0o2770)
    job = ("dd", "if=/dev/zero", "of=data/f", "bs=1", "count=25000")  # several steps' worth
    alice.run(*job, env={"DFTRACER_SPOOL": "~/new/spool", "DFTRACER_TRACE_COMPRESSION": "0"})
    trace = alice.trace()
    status = trace.path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (ALICE, TEAM, 0o640)
    assert status.st_size > 4 << 20 and len(trace.named("write")) == 25000
    assert (names(alice.out), names(alice.folder / "new/spool")) == ([trace.path.name], [])


@pytest.mark.parametrize("has_links", [True, False])
def test_no_file_is_overwritten_and_no_symlink_followed(alice, gated, spool, has_links):
    output = alice.out if has_links else gated.path
    puppet, recording = alice.recorded_puppet("-o", output / "t", "--spool", spool)
    puppet.do("write", 1, "data/f")
    real, stem = alice.out if has_links else gated.backing, f"t-puppet-{puppet.pid}"
    earlier = [real / f"{stem}{suffix}.pfw.gz" for suffix in ["", *(f".{n}" for n in range(1, 6))]]
    for path in earlier:
        path.write_text("another node's")
    (real / f"{stem}.6.pfw.gz").symlink_to(alice.data / "victim")
    alice.ctl("stop", recording)
    assert {path.read_text() for path in earlier} == {"another node's"}
    assert writes(Trace(real / f"{stem}.7.pfw.gz")) == {"f": 1}
    assert not (alice.data / "victim").exists() and len(names(real)) == 8


def test_users_share_a_spool_and_see_nothing_of_each_other(alice, bob, spool):
    started = [(each, *each.recorded_puppet("--spool", spool)) for each in (alice, bob)]
    for each, puppet, _ in started:
        puppet.do("write", 1, f"data/{each.uid}")
    wait_for_spooled(spool, 2)
    assert "denied" in bob.call("ls", noted_folder(alice.out), status=2).stderr
    for each, _, recording in started:
        each.ctl("stop", recording)
        assert writes(each.trace()) == {str(each.uid): 1}


def test_a_refused_start_leaves_nothing(alice, bob, root, spool):
    refusal = alice.refused("run", "-o", "out/t", "--spool", bob.data, "--", "touch", "ran")
    assert f"cannot spool traces in {bob.data}: Permission denied" in refusal
    refusal = alice.refused("run", "-o", bob.data / "t", "--spool", spool, "--", "touch", "ran")
    assert f"cannot write traces in {bob.data}: Permission denied" in refusal
    alice.refused("start", "--pid", root.puppet().pid, "-o", "out/t", "--spool", spool)
    assert names(spool) == names(alice.out) == [] and not (alice.folder / "ran").exists()


def test_what_cannot_be_moved_stays_and_is_named(alice, spool):
    mount_tmpfs(alice.out, "size=64k")
    puppet, recording = alice.recorded_puppet("--spool", spool, "--no-compress")
    puppet.do("write", 2000, "data/large")
    child = puppet.do("fork", 0, "data/small")
    summary = alice.refused("stop", recording)
    kept = noted_folder(alice.out)
    assert f"No space left on device; fetch them from {socket.gethostname()}:{kept}\n" in summary
    assert summary.count("error") == 1 and totals(summary)[1] == 0
    assert [writes(trace) for trace in load_traces(kept)] == [{"large": 2000}]
    assert alice.trace().pid == child and len(names(alice.out)) == 2


def test_a_job_may_clear_its_output_folder(alice, spool):
    alice.run("sh", "-c", "rm -r out; echo > data/f", flags=("-oout/t", "-ddata", "--spool", spool))
    assert len(alice.trace().named("write")) == 1


def test_a_spool_that_is_cleaned_out_counts_as_lost(alice, spool):
    puppet, recording = alice.recorded_puppet("--spool", spool)
    puppet.do("reap", puppet.do("fork", 0, "data/child"))
    puppet.do("write", 5, "data/f")
    wait_for_spooled(spool, 2)
    shutil.rmtree(noted_folder(alice.out))
    summary = alice.refused("stop", recording)
    assert "has been removed" in summary and totals(summary) == (0, 12)
    assert names(alice.out) == []


def test_a_full_spool_is_reported_and_what_fitted_is_moved(alice, folder):
    spool = mount_tmpfs(folder / "spool", "size=1m")
    puppet, recording = alice.recorded_puppet("--spool", spool, "--no-compress")
    puppet.do("write", 20000, "data/f")
    summary = alice.refused("stop", recording)
    assert "No space left on device; free some room or choose another --spool" in summary
    (trace,) = alice.traces(complete=False)
    assert totals(summary) == (len(trace.events), 20002 - len(trace.events))


def test_a_trace_goes_on_when_the_spool_has_room_again(alice, folder):
    spool = mount_tmpfs(folder / "spool", "size=1m")
    puppet, recording = alice.recorded_puppet("--spool", spool)
    with filled(spool):
        puppet.do("write", 3, "data/during")
        wait_until(lambda: "No space left on device" in problems(alice))
    puppet.do("write", 4, "data/after")
    alice.ctl("stop", recording)
    assert writes(alice.trace()) == {"during": 3, "after": 4} and names(spool) == []


def test_a_full_spool_makes_room_by_moving_finished_traces(alice, folder):
    spool = mount_tmpfs(folder / "spool", "size=16k")
    puppet, recording = alice.recorded_puppet("--spool", spool)
    for number in range(12):
        puppet.do("reap", puppet.do("fork", 0, f"data/{number}"))
    summary = alice.ctl("stop", recording).stderr
    assert sum(len(writes(trace)) for trace in alice.traces()) == 12 and totals(summary)[1] == 0


def test_a_move_that_found_no_room_is_tried_again_at_the_end(alice, spool):
    mount_tmpfs(alice.out, "size=1m")
    steps = ("pause", "init", "", "", "region", "r", "fini", "pause")
    program = alice.programs / "puppet-static"
    run = alice.begin_ctl("run", "-oout/t", "-ddata", "--spool", spool, program, *steps)
    run.stdout.readline()
    with filled(alice.out):
        print(file=run.stdin, flush=True)
        run.stdout.readline()
        assert "cannot move traces" in run.stderr.readline() and alice.traces() == []
    assert "error" not in run.communicate("\n")[1]
    assert [region["name"] for region in alice.trace().regions] == ["r"]
    assert (len(names(alice.out)), names(spool)) == (1, [])


def test_the_writer_moves_the_files_when_the_daemon_is_killed(serve, user, spool):
    service = serve()
    alice = user(service)
    puppet, _ = alice.recorded_puppet("--spool", spool)
    puppet.do("write", 3, "data/f")
    wait_for_spooled(spool)
    assert f", spool {noted_folder(alice.out)}\n" in service.log()
    service.process.kill()
    wait_until(lambda: not list(alice.out.glob(NOTES)))
    assert [writes(trace) for trace in alice.traces(complete=False)] == [{"f": 3}]
    assert names(spool) == []


def test_a_move_that_is_cut_off_shows_no_part_and_loses_nothing(alice, service, gated, spool):
    puppet, recording = alice.recorded_puppet("-o", gated.path / "t", "--spool", spool)
    puppet.do("write", 3, "data/f")
    with gated.hanging(data_only=True):
        stopping = alice.begin_ctl("stop", recording)
        gated.wait_for_callers()
        assert len(list(gated.backing.glob(".*.part"))) == 1 and stopping.poll() is None
        (writer,) = children_of(service.process.pid)
        os.kill(writer, signal.SIGKILL)
    kept = noted_folder(gated.backing)
    assert f"fetch the rest from {kept}" in stopping.communicate(timeout=60)[1]
    assert stopping.returncode == 1 and load_traces(gated.backing) == []
    assert [writes(trace) for trace in load_traces(kept)] == [{"f": 3}]


def test_finalize_returns_with_the_file_in_place(alice, spool):
    steps = "init out/own.pfw.gz data region first fini init out/own.pfw.gz data region second fini"
    job = alice.spawn(
        alice.programs / "puppet-static",
        *steps.split(),
        "pause",
        env={"DFTRACER_ENABLE": "1", "DFTRACER_SPOOL": str(spool), "DFTRACER_LOG_FILE": "out/t"},
    )
    assert job.stdout.readline().startswith("paused")
    assert {trace.path.name: trace.regions[0]["name"] for trace in alice.traces()} == {
        "own.1.pfw.gz": "first",
        "own.pfw.gz": "second",
    }
    job.communicate("\n")
    wait_until(lambda: not names(spool) and len(names(alice.out)) == 2)


def test_a_log_that_the_program_names_goes_through_the_recordings_spool(alice, spool):
    program = (alice.programs / "puppet-static", "init", "own/r.pfw.gz", "data", "region", "r")
    run = alice.begin_ctl("run", "-oout/t", "-ddata", "--spool", spool, *program, "pause")
    wait_until(lambda: list(spool.glob("*/r.pfw.gz")))
    assert load_traces(alice.folder / "own") == []
    run.communicate("\n")
    assert names(alice.folder / "own") == ["r.pfw.gz"] and names(spool) == []


@pytest.mark.soak
def test_a_copy_may_outlast_every_deadline(alice, gated, spool):
    (gated.backing / ".slow").touch()
    dd = "dd if=/dev/zero of=data/f bs=1 count=120000 status=none"
    script = f"{dd}; {alice.programs}/puppet-static init '' '' pause fini pause; {dd}"
    flags = ("-o", gated.path / "t", "-ddata", "--no-compress", "--spool", spool)
    run = alice.begin_ctl("run", *flags, "sh", "-c", script)
    run.stdout.readline()
    began = time.monotonic()
    print(file=run.stdin)
    run.stdout.readline()
    assert time.monotonic() - began > 30 and len(load_traces(gated.backing)) == 1
    began = time.monotonic()
    summary = run.communicate("\n")[1]
    assert time.monotonic() - began > 30 and "dftracer:" not in summary and "error" not in summary
    assert [len(trace.named("write")) for trace in load_traces(gated.backing)] == [120000] * 2


@pytest.mark.soak
def test_an_output_that_hangs_at_the_end_leaves_the_traces_in_the_spool(serve, user, gated, spool):
    service = serve()
    alice, before = user(service), holdings(service)
    puppet, recording = alice.recorded_puppet("-o", gated.path / "t", "--spool", spool)
    puppet.do("write", 3, "data/f")
    kept = noted_folder(gated.backing)
    with gated.hanging():
        summary = alice.refused("stop", recording)
    assert "does not answer" in summary and f"fetch the rest from {kept}" in summary
    wait_for_holdings(service, before)
    assert [writes(trace) for trace in load_traces(kept)] == [{"f": 3}]
