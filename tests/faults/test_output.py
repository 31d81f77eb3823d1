"""An output folder that fails. tests/service has one that hangs, and tests/vm one over quota."""

import random
import shutil

import pytest
from support.holdings import holdings, memory, wait_for_holdings
from support.mounts import filled, mount_tmpfs
from support.tracer import wait_until
from support.traces import load_traces, totals, writes
from support.users import BOB, problems, recorded_load

NO_SPACE = "No space left on device"


def has_content(folder):
    return any(path.stat().st_size for path in folder.iterdir())


@pytest.mark.parametrize("size", ["size=16k", "nr_inodes=3"])
def test_a_full_disk_leaves_only_readable_files_and_an_exact_count(alice, service, size):
    mount_tmpfs(alice.out, size)
    load, recording = recorded_load(alice)
    load.do("files", 1)
    issued = load.do("short", 20) + 20 * 3 + 1  # the children's open, write and exit; its own exit
    load.exit()
    summary = alice.refused("stop", recording)
    recorded = sum(len(trace.events) for trace in alice.traces(complete=False))
    assert recorded and totals(summary) == (recorded, issued - recorded)
    assert "No space left on device; free some room" in summary
    assert f"recording {recording}: cannot write {alice.out}/" in service.log()


@pytest.mark.parametrize("began", [True, False], ids=["midway", "header"])
def test_a_trace_goes_on_after_a_full_disk_with_the_gap_marked(alice, began):
    mount_tmpfs(alice.out, "size=32m")
    puppet, recording = alice.recorded_puppet("--no-compress")
    if began:
        puppet.do("write", 5, "data/before")
        wait_until(lambda: has_content(alice.out))
    issued = 7 * began + 2 * 12
    with filled(alice.out):
        while not alice.recordings()[0]["lost_events"]:
            puppet.do("write", 5000, "data/during")
            issued += 5002
        puppet.do("write", 10, "data/named-in-the-gap")
        assert NO_SPACE in problems(alice)
    wait_until(lambda: not problems(alice))
    puppet.do("write", 10, "data/named-in-the-gap")
    summary = alice.ctl("stop", recording).stderr
    trace = alice.trace()
    (gap,) = (notice for notice in trace.notices if notice["name"] == "lost")
    assert totals(summary) == (len(trace.events), trace.lost)
    assert len(trace.events) + trace.lost == issued
    assert writes(trace)["named-in-the-gap"] == 10
    assert trace.events[-13]["ts"] <= gap["ts"] <= trace.events[-12]["ts"]
    assert "the quota was full for a while" in summary and "error" not in summary


@pytest.mark.parametrize("inodes", [False, True], ids=["blocks", "inodes"])
def test_processes_that_come_and_go_on_a_full_disk_get_their_files_later(alice, inodes):
    mount_tmpfs(alice.out, "size=1m,nr_inodes=20")
    puppet, recording = alice.recorded_puppet()
    with filled(alice.out, inodes):
        for number in range(5):
            puppet.do("reap", puppet.do("fork", 0, f"data/{number}"))
        wait_until(lambda: NO_SPACE in problems(alice))
    summary = alice.ctl("stop", recording).stderr
    assert sorted(name for trace in alice.traces() for name in writes(trace)) == list("01234")
    assert totals(summary)[1] == 0 and "warning" not in summary


@pytest.mark.soak
@pytest.mark.parametrize("spooled", [False, True])
def test_a_disk_that_fills_again_and_again_leaves_whole_traces(alice, folder, spooled):
    generator, issued = random.Random(1), 0
    disk = mount_tmpfs(folder / "spool" if spooled else alice.out, "size=128m,nr_inodes=200")
    puppet, recording = alice.recorded_puppet("--no-compress", *["--spool", disk] * spooled)
    for turn in range(30):
        with filled(disk, generator.random() < 0.3):
            for step in range(generator.randrange(1, 4)):
                count = generator.choice([1, 100, 12_000])
                puppet.do("write", count, f"data/{turn}-{step}")
                puppet.do("reap", puppet.do("fork", 0, f"data/child-{turn}-{step}"))
                issued += count + 2 + 5
                alice.status()
        if generator.random() < 0.3:
            wait_until(lambda: not problems(alice))
    recorded, lost = totals(alice.ctl("stop", recording).stderr)
    traces = alice.traces()
    assert sum(len(trace.events) for trace in traces) == recorded
    assert sum(trace.lost for trace in traces) == lost == issued - recorded > 0


def test_a_file_that_cannot_be_created_holds_up_no_other(alice):
    mount_tmpfs(alice.out, "nr_inodes=9")
    puppet, recording = alice.recorded_puppet("--no-compress")
    puppet.do("write", 1, "data/f")
    wait_until(lambda: has_content(alice.out))
    with filled(alice.out, inodes=True):
        puppet.do("reap", puppet.do("fork", 0, "data/child"))
        wait_until(lambda: NO_SPACE in problems(alice))
        puppet.do("write", 20_000, "data/f")
        summary = alice.refused("stop", recording)
    assert writes(alice.trace()) == {"f": 20_001} and totals(summary)[1] == 4


def test_a_quota_that_shows_only_at_close_leaves_no_hole(alice, gated):
    puppet, recording = alice.recorded_puppet("-o", gated.path / "t")
    puppet.do("write", 1, "data/before")
    wait_until(lambda: has_content(gated.backing))
    (gated.backing / ".quota").touch()
    puppet.do("write", 2, "data/during")
    wait_until(lambda: "Disk quota exceeded" in problems(alice))
    (gated.backing / ".quota").unlink()
    puppet.do("write", 3, "data/after")
    alice.ctl("stop", recording)
    (trace,) = load_traces(gated.backing)
    assert writes(trace) == {"before": 1, "during": 2, "after": 3}


def test_finalize_on_a_full_disk_returns_and_says_so(alice):
    mount_tmpfs(alice.out, "size=1m")
    steps = ("init", "", "", "region", "r", "fini", "pause")
    with filled(alice.out):
        run = alice.begin_ctl("run", "-oout/t", "-ddata", alice.programs / "puppet-static", *steps)
        assert run.stdout.readline().startswith("paused")
        assert NO_SPACE in run.stderr.readline()
    assert "error" not in run.communicate("\n")[1]
    assert [region["name"] for region in alice.trace().regions] == ["r"]


def test_a_removed_folder_is_reported_and_all_that_was_in_it_is_lost(alice, bob):
    puppet, recording = alice.recorded_puppet()
    puppet.do("write", 10, "data/before")
    wait_until(lambda: has_content(alice.out))
    shutil.rmtree(alice.out)
    puppet.do("write", 10, "data/after")
    puppet.do("fork", 0, "data/child")
    wait_until(lambda: "has been removed" in str(alice.recordings()[0]["problems"]))
    assert bob.can_trace()
    summary = alice.refused("stop", recording)
    assert "has been removed" in summary and totals(summary) == (0, 12 + 12 + 1 + 3)
    assert (alice.data / "child").stat().st_size == 100 and not alice.out.exists()


def test_a_renamed_folder_keeps_its_traces(alice):
    puppet, recording = alice.recorded_puppet()
    alice.out = alice.out.rename(alice.folder / "renamed")
    puppet.do("write", 2, "data/f")
    alice.ctl("stop", recording)
    assert writes(alice.trace()) == {"f": 2}


@pytest.mark.soak
def test_memory_is_bounded_while_the_output_hangs(serve, user, gated):
    children = 60_000
    service = serve("shards: 1")
    alice, bob, before = user(service), user(service, BOB), holdings(service)
    load, recording = recorded_load(alice, "--no-compress", "-o", gated.path / "t")
    with gated.hanging():
        load.do("files", 1_000_000)
        issued = load.do("short", children) + 3 * children + 1
        load.exit()
        assert bob.can_trace()
        peak = memory(service)
    summary = alice.ctl("stop", recording).stderr
    print(f"{peak >> 20} MiB")
    assert peak < 100 << 20 and sum(totals(summary)) == issued
    assert "the output folder was too slow" in summary and "processes with no trace" in summary
    wait_for_holdings(service, before)
