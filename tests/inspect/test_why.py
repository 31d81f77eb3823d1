"""Each rule of `why`, on the smallest trace that needs it."""

import json

import pfw
import pytest
from schedules import (
    AWAIT_INDEX,
    FORKED,
    LOAD_SAMPLE,
    MAIN,
    NEXT_BATCH,
    STDLIB,
    STEP,
    Program,
    library,
    own,
    stack,
)
from why_jobs import (
    BARRIER,
    POOL_MAP,
    POOL_WORKER,
    QUEUE_GET,
    SOLVE,
    loader_job,
    ranks,
    read_slowly,
    shares,
)


def test_the_whole_answer_for_a_starved_loader(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    for program in loader_job(read_slowly):
        program.save(tmp_path)

    assert cli("why", tmp_path).out == (
        "Slow: 75% of the time is lost waiting for data.\n"
        " 75%  reading /scratch/set/**/*.jpg (lustre): 60 ms a file, 0.977 MiB/s, none from cache\n"
        "      in 2 loader workers, at load_sample (job.py:41)\n"
        "      Try: 8 workers would hide it; or pack the files into shards, or copy them to a "
        "local disk. At\n"
        "      best, the job gets 4.0 times as fast.\n"
        "\n"
        "The whole run (800 ms): read 75%, own work 25%.\n"
        "Steps: 10 steps, typically 80 ms each; 75% of their time is spent waiting for data.\n"
    )
    answer = json.loads(cli("why", "--json", tmp_path).out)
    (cause,) = answer["causes"]
    assert (answer["verdict"], answer["steps"]["source"]) == ("slow", "hand-offs")
    assert (cause["kind"], cause["file"], cause["stack"]) == ("read", "/scratch/set", LOAD_SAMPLE)
    assert cause["share"] == answer["time"]["read"] == pytest.approx(0.75)
    assert cause["pid"] in (11, 12) and "holder_pid" not in cause


def test_io_that_nobody_waits_for_is_no_cause(explain):
    job = Program(10)
    reader = job.thread(11)
    for _ in range(10):
        job.main.pause(50).run(10, STEP)
        reader.call("read", "/scratch/big", 60, 1 << 20)
    answer = explain(job)

    assert (shares(answer), answer.causes) == (("healthy", {"own_work": 100}), [])
    assert [(s.start_s, s.kind, s.tid) for s in answer.path] == [(0, "own_work", 10)]


@pytest.mark.parametrize("cpus, advice", [("0-7", "8 workers would hide it"), ("0-1", "are full")])
def test_more_workers_are_advised_only_with_cpus_to_spare(explain, cpus, advice):
    answer = explain(*loader_job(lambda thread, _: thread.run(60, LOAD_SAMPLE), cpus=cpus))

    assert shares(answer) == ("slow", {"own_work": 25, "loader_cpu": 75})
    assert advice in answer.causes[0].remedy


@pytest.mark.parametrize(
    "busy, who, advice",
    [(60, "in 2 loader workers", "8 workers would"), (6, "in loader worker 11, one of 2", "Even")],
)
def test_workers_are_uneven_only_if_those_not_waited_for_are_idle(explain, busy, who, advice):
    trainer = Program(10)
    team = [Program(11 + n, parent=trainer, name="pt_data_worker") for n in range(2)]
    for _ in range(10):
        trainer.main.wait(60, "poll", team[0].main, NEXT_BATCH).pause(20)
        for worker, ms in zip(team, (60, busy)):
            worker.main.run(ms, LOAD_SAMPLE).wait(80 - ms, "poll", trainer.main, AWAIT_INDEX)
    (cause,) = explain(trainer, *team).causes

    assert cause.lines[1].startswith(who) and cause.remedy.startswith(advice)


def test_pinned_workers_wait_for_a_cpu(explain):
    answer = explain(*loader_job(lambda t, _: t.queue(40).run(20, LOAD_SAMPLE), 3, cpus="0"))

    assert shares(answer) == ("slow", {"own_work": 25, "loader_cpu": 25, "cpu_contention": 50})
    assert "pinned to CPU 0" in answer.causes[0].evidence
    assert not any("workers would" in cause.remedy for cause in answer.causes)


@pytest.mark.parametrize(
    "queued, expected",
    [
        (15, {"own_work": 25, "read": 75}),
        (40, {"own_work": 25, "read": 25, "cpu_contention": 50}),
    ],
)
def test_a_wait_for_a_cpu_after_a_read_is_part_of_it_unless_it_is_most(explain, queued, expected):
    def load(thread, path):
        thread.call("read", path, 60 - queued, 60 << 10, LOAD_SAMPLE).queue(queued)

    assert shares(explain(*loader_job(load))) == ("slow", expected)


def test_waits_for_a_cpu_do_not_make_a_small_cause_large(explain):
    job = Program(10)
    for _ in range(10):
        job.main.call("read", "/scratch/a", 4, 1000).queue(2).run(94, STEP)
    answer = explain(job)

    assert answer.causes == []
    assert shares(answer)[1] == {"own_work": 94, "read": 4, "cpu_contention": 2}


@pytest.mark.parametrize(
    "cpus, expected",
    [
        ("0-7", {"own_work": 25, "loader_cpu": 75}),
        ("0", {"own_work": 25, "loader_cpu": 50, "cpu_contention": 25}),
    ],
)
def test_a_loaders_lesser_waits_for_a_cpu_are_its_own_unless_it_is_pinned(explain, cpus, expected):
    answer = explain(*loader_job(lambda t, _: t.run(40, LOAD_SAMPLE).queue(20), cpus=cpus))

    assert shares(answer) == ("slow", expected)


@pytest.mark.parametrize(
    "queued, cpus, kinds",
    [(8, "0-7", []), (12, "0-7", ["cpu_contention"]), (8, "0", ["cpu_contention"])],
)
def test_a_little_contention_may_be_the_recorders_unless_the_thread_is_pinned(
    explain, queued, cpus, kinds
):
    job = Program(10, cpus=cpus)
    job.thread(11).wait(1000, "futex", None)
    for _ in range(10):
        job.main.run(100 - queued, STEP).queue(queued)

    assert [cause.kind for cause in explain(job).causes] == kinds


@pytest.mark.parametrize("wait, expected", [(50, {"read": 60}), (2, {"read": 2})])
def test_receiving_a_batch_is_lost_only_behind_a_starved_loader(explain, wait, expected):
    trainer = Program(10)
    worker = Program(11, parent=trainer)
    for _ in range(10):
        trainer.main.wait(wait, "poll", worker.main, NEXT_BATCH).run(10, NEXT_BATCH)
        trainer.main.pause(90 - wait)
        worker.main.call("read", "/scratch/a", 100, 1000, LOAD_SAMPLE)

    assert shares(explain(trainer, worker))[1] == {"own_work": 100 - expected["read"], **expected}


def test_a_quota_is_named(explain):
    job = Program(10)
    for n in range(10):
        job.main.run(30, STEP).queue(70).finish()
        job.state(cpu_quota_ns=30_000_000, cpu_period_ns=100_000_000, throttled_ns=n * 70_000_000)

    assert "throttled to 0.3 CPUs" in explain(job).causes[0].evidence


def test_faults_of_the_interpreter_in_a_forked_worker_copy_pages(explain):
    def touch(thread, _):
        filling = stack(LOAD_SAMPLE, "memset (libc.so.6)")
        thread.run(40, LOAD_SAMPLE, "fault").run(20, filling, "fault").finish(minor_faults=9000)

    assert shares(explain(*loader_job(touch)))[1] == {
        "own_work": 25,
        "memory": 50,
        "loader_cpu": 25,
    }


def test_short_sleeps_count_through_their_sums_and_only_once(explain):
    job = Program(10)
    helper = job.thread(11)
    for _ in range(10):
        # The recorded syncs hold their own short sleeps.
        for _ in range(40):
            job.main.call("fsync", "/data/log", 0.5)
        job.main._spent["running"] -= 18
        job.main._spent["sleeping"] += 18
        job.main._tally(
            "short_sleeps", job.main._tallied, count=40, total_ns=18_000_000, call="fsync"
        )
        job.main.finish().run(30, STEP).short_sleeps(50, "futex", helper)
        helper.wait(20, "futex", job.main).run(80, own("decode", 7))
    answer = explain(job)

    assert shares(answer) == ("slow", {"own_work": 30, "write": 20, "loader_cpu": 50})
    assert "400 syncs of 500 us each" in answer.causes[1].evidence


@pytest.mark.parametrize("summed_ms, expected", [(500, {"read": 60}), (1, {})])
def test_summed_calls_count_through_the_samples_in_them(explain, summed_ms, expected):
    job = Program(10)
    for _ in range(10):
        job.main.run(60, stack(MAIN, own("scan", 4)), "pread64").run(40, STEP)
    totals = {"dft_cnt": 250_000, "ret_sum": 250_000 * 512, "dur_sum": summed_ms * 1000}
    job.main._tally("pread", 0, fhash=job.name("/data/a"), **totals)
    job.records[-1]["cat"] = "POSIX"
    answer = explain(job)

    assert shares(answer)[1] == {"own_work": 100 - sum(expected.values()), **expected}
    for cause in answer.causes:
        assert (cause.file, cause.code) == ("/data/a", "scan (job.py:4)")
        assert "2 us a read of 512 B" in cause.evidence


def test_timeouts_belong_to_the_wait_that_ends_them(explain):
    job = Program(10)
    helper = job.thread(11)
    for _ in range(4):
        job.main.wait(30, "futex", at=QUEUE_GET).wait(30, "futex", at=QUEUE_GET)
        job.main.wait(15, "futex", helper, QUEUE_GET).pause(25)
        helper.call("stat", "/scratch/a", 75).wait(25, "futex", job.main)

    assert shares(explain(job)) == ("slow", {"own_work": 25, "metadata": 75})


def test_the_gil_and_the_collector(explain):
    job = Program(10)
    saver = job.thread(11)
    saving = stack(own("save_later", 60), library("save", "torch/serialization.py"))
    for _ in range(10):
        job.main.wait(50, "futex", at=STEP, lock="gil", gil_holder=11).run(30, STEP)
        job.main.run(20, stack(STEP, "garbage collection (python)"))
        saver.run(50, saving).wait(50, "futex", lock="gil", gil_holder=10)
    answer = explain(job)

    assert shares(answer) == ("slow", {"own_work": 30, "gil": 50, "gc": 20})
    assert answer.causes[0].stack == saving
    assert "which saves in save, at save_later (job.py:60)" in answer.causes[0].evidence


def test_a_mutex_is_told_from_a_queue(explain):
    job = Program(10)
    other = job.thread(11)
    for _ in range(10):
        job.main.wait(40, "futex", other, stack(MAIN, own("update", 8)))
        job.main.wait(30, "futex", other, QUEUE_GET).pause(30)
        other.run(70, own("refresh", 50)).wait(30, "futex", job.main)
    answer = explain(job)

    assert shares(answer) == ("slow", {"own_work": 30, "lock": 40, "loader_cpu": 30})
    assert (answer.causes[0].holder_pid, answer.causes[0].code) == (10, "refresh (job.py:50)")


@pytest.mark.parametrize(
    "name, expected",
    [
        (lambda n: "/scratch/state.bin", {"own_work": 60, "checkpoint": 40}),
        (lambda n: f"/scratch/frame{n}.bin", {"own_work": 80, "write": 20}),
    ],
)
def test_a_file_that_is_rewritten_is_a_checkpoint_with_its_serialising(explain, name, expected):
    job = Program(10)
    for n in range(4):
        job.main.pause(300).run(100, stack(MAIN, own("dump", 70))).call("open", name(n))
        job.main.call("write", name(n), 100, 1 << 20, stack(MAIN, own("dump", 72)))

    assert shares(explain(job)) == ("slow", expected)


@pytest.mark.parametrize("opens_first", [False, True])
def test_a_save_in_the_main_loop_includes_its_serialising(explain, opens_first):
    job = Program(10)
    packing = "?? (libz.so.1)" if opens_first else "_pickle_dumps (python3.12)"
    for _ in range(4):
        job.main.run(700, MAIN)
        if opens_first:
            job.main.call("open", "/data/out.bin")
        for _ in range(14):
            job.main.run(20, stack(MAIN, packing))
        job.main.call("open" if not opens_first else "lseek", "/data/out.bin")
        job.main.call("write", "/data/out.bin", 20, 1 << 20, MAIN)

    assert shares(explain(job)) == ("slow", {"own_work": 70, "checkpoint": 30})


def test_workers_that_start_are_told_from_workers_that_load(explain):
    trainer = Program(10)
    workers = []
    loop = library("_worker_loop", "torch/utils/data/_utils/worker.py", 280)
    for n in range(4):
        workers.append(Program(11 + n, parent=trainer, born=200 * n))
        workers[-1].main.run(20, FORKED).run(80, stack(FORKED, loop, own("init", 3)))
        workers[-1].main.run(20, LOAD_SAMPLE)
        workers[-1].exit()
        trainer.main.wait(120, "poll", workers[-1].main, NEXT_BATCH).pause(80)
    answer = explain(trainer, *workers)

    assert shares(answer) == ("slow", {"own_work": 40, "worker_start": 50, "loader_cpu": 10})
    assert "persistent_workers" in answer.causes[0].remedy


@pytest.mark.parametrize(
    "steps, verdict, period", [(100, "healthy", "steady state"), (5, "slow", "whole run")]
)
def test_start_up_is_judged_only_when_it_is_most_of_the_job(explain, steps, verdict, period):
    job = Program(10, born=0)
    importing = stack(MAIN, "_find_and_load (<frozen importlib._bootstrap>:1176)")
    job.main.run(1500, stack(importing, library("<module>", "torch/nn/__init__.py")))
    job.main.run(500, stack(importing, library("<module>", "six.py")))
    for _ in range(steps):
        job.main.run(40, STEP)
    job.main.run(1000, "Py_FinalizeEx (python3.12);gc_collect_main (python3.12)")
    job.exit()
    answer = explain(job)

    assert (answer.verdict, answer.judged.name) == (verdict, period)
    assert answer.startup.causes[0].lines[0] == "importing torch 1.5 s, six 500 ms"
    assert (answer.steady.start_s, answer.steady.end_s) == pytest.approx((2, 2 + steps * 0.04))


def test_a_scan_before_the_loop_is_start_up(explain):
    job = Program(10, born=0)
    for n in range(100):
        job.main.call("stat", f"/scratch/set/{n}.png", 30, at=stack(MAIN, own("scan", 4)))
    for _ in range(60):
        job.main.pause(50)
    answer = explain(job)

    assert shares(answer) == ("slow", {"own_work": 50, "metadata": 50})
    assert (answer.startup.end_s, answer.steady.causes) == (pytest.approx(3), [])


def test_zipped_loaders_and_an_empty_fetch_make_no_extra_steps(explain):
    trainer = Program(10)
    worker = Program(11, parent=trainer)
    for step in range(8):
        for _ in range(0 if step == 4 else 2):
            trainer.main.wait(10, "poll", worker.main, NEXT_BATCH).call("mmap", "/dev/shm/torch_1")
        trainer.main.wait(5, "poll", worker.main, NEXT_BATCH).pause(50)
    worker.main.run(trainer.main.now, LOAD_SAMPLE)

    assert explain(trainer, worker).steps.count == 7


def test_a_pool_whose_owner_only_waits_does_the_jobs_own_work(explain):
    owner = Program(10)
    worker = Program(11, parent=owner)
    owner.main.wait(1000, "futex", None, POOL_MAP)
    for _ in range(10):
        worker.main.run(80, stack(POOL_WORKER, own("fit", 5))).call("read", "/scratch/a", 20, 1000)

    assert shares(explain(owner, worker)) == ("slow", {"own_work": 80, "read": 20})


@pytest.mark.parametrize("step, verdict", [("run", "healthy"), ("pause", "slow")])
def test_a_pools_owner_may_add_up_results_but_not_take_steps(explain, step, verdict):
    owner = Program(10)
    worker = Program(11, parent=owner)
    for _ in range(10):
        getattr(owner.main.wait(93, "futex", worker.main, POOL_MAP), step)(7, STEP)
        worker.main.run(93, stack(POOL_WORKER, own("fit", 5))).wait(7, "read", owner.main)

    assert explain(owner, worker).verdict == verdict


def test_a_worker_whose_recording_stops_first_has_not_died(explain):
    owner = Program(10)
    worker = Program(11, parent=owner)
    owner.main.wait(1000, "futex", worker.main, POOL_MAP).wait(1500, "futex", None, POOL_MAP)
    worker.main.run(1800, stack(POOL_WORKER, own("fit", 5)))
    answer = explain(owner, worker)

    assert (answer.verdict, answer.causes) == ("healthy", [])


def test_a_cause_in_a_library_or_a_tool_is_at_the_line_that_waits_for_it(explain):
    job = Program(10)
    tool = Program(11, "cat", job)
    for _ in range(10):
        job.main.wait(60, "read", tool.main, stack(MAIN, own("feed", 7)), object="pipe:[1]")
        job.main.pause(40)
        tool.main.call("read", "/scratch/a", 60, 1000).wait(40, "write", job.main)
    (cause,) = explain(job, tool).causes

    assert (cause.kind, cause.pid, cause.code) == ("read", 11, "feed (job.py:7)")
    assert cause.lines[-1] == "job.py (pid 10) waits for it, at feed (job.py:7)"
    assert "workers" not in cause.remedy


@pytest.mark.parametrize(
    "call, frame, advice",
    [
        ("read", "H5Dread (libhdf5.so.310)", "chunks"),
        ("read", "?? (libsqlite3.so.0)", "index"),
        ("write", "?? (libsqlite3.so.0)", "transaction"),
    ],
)
def test_the_advice_fits_the_library(explain, call, frame, advice):
    job = Program(10)
    for _ in range(10):
        job.main.call(call, "/scratch/a", 50, 4096, stack(MAIN, frame)).run(50, STEP)

    assert advice in explain(job).causes[0].remedy


def test_the_last_shutdown_of_the_workers_is_no_part_of_the_steps(explain):
    job = Program(10)
    ending = stack(MAIN, library("_shutdown_workers", "torch/utils/data/dataloader.py"))
    job.main.run(800, STEP).run(200, ending).call("read", "/scratch/a", 3)
    job.exit()

    assert shares(explain(job)) == ("healthy", {"own_work": 100})


def test_a_job_that_only_sleeps_is_told_of_the_io_that_it_may_poll_for(explain):
    job = Program(10)
    reader = job.thread(11)
    for _ in range(10):
        job.main.pause(100)
        reader.call("read", "/scratch/big", 100, 1 << 20)
    answer = explain(job)

    assert answer.causes == []
    assert "100% of the run in file calls" in answer.notes[0] and "if it polls" in answer.notes[0]


def test_a_pipeline_is_led_by_its_last_stage_that_is_no_log_filter(explain):
    shell = Program(10, "sh", born=0)
    unpack, job, tee = (
        Program(pid, app, shell, born=pid / 1000)
        for pid, app in ((11, "xz"), (12, "job"), (13, "tee"))
    )
    for _ in range(10):
        unpack.main.run(60).wait(40, "write", job.main, object="pipe:[1]")
        job.main.wait(60, "read", unpack.main, object="pipe:[1]").run(40)
        tee.main.wait(100, "read", job.main, object="pipe:[2]")
    shell.main.wait(1000, "wait4", unpack.main)
    answer = explain(shell, unpack, job, tee)

    assert shares(answer) == ("slow", {"own_work": 40, "peer": 60})
    assert answer.causes[0].lines[0] == "waiting for xz (pid 11), which computes"


@pytest.mark.parametrize("kind", ["peer", "read"])
def test_ranks_that_spin_wait_for_the_last_on_any_host(explain, kind):
    team = ranks(3)
    for _ in range(10):
        for rank in team[:2]:
            rank.main.run(30, SOLVE).run(70, BARRIER)
        team[2].main.run(30, SOLVE)
        team[2].main.run(70, SOLVE) if kind == "peer" else team[2].main.call(
            "read", "/scratch/a", 70
        )
    answer = explain(*team)

    assert shares(answer) == ("slow", {"own_work": 30, kind: 70})
    assert (answer.causes[0].rank, answer.causes[0].host) == (2, "node2")
    assert "the other ranks wait" in answer.causes[0].evidence


@pytest.mark.parametrize(
    "first, second, expected",
    [
        ((0, 60), (40, 60), {"own_work": 60, "read": 40}),
        ((30, 30), (30, 70), {"own_work": 30, "read": 30, "peer": 40}),
        ((10, 50), (40, 60), {"own_work": 50, "read": 40, "peer": 10}),
    ],
)
def test_a_rank_is_late_by_what_it_lost_before_the_others_waited(explain, first, second, expected):
    team = ranks(2)
    for _ in range(10):
        for rank, (reading, solving) in zip(team, (first, second)):
            rank.main.call("read", "/scratch/a", reading, 1000).run(solving, SOLVE)
        team[0].main.run(100 - sum(first), BARRIER)
    for rank in team:
        rank.exit()

    assert shares(explain(*team)) == ("slow", expected)


def test_a_rank_that_never_came_is_known_without_its_number(explain):
    team = [Program(10 + n, "sim", host=f"node{n}") for n in range(3)]
    for rank in team[:2]:
        rank.main.run(5000, BARRIER)
    team[2].main.wait(5000, "pause", None, SOLVE)
    answer = explain(*team)

    assert (answer.verdict, answer.causes[0].host) == ("hung", "node2")


def test_one_long_sleep_is_not_called_healthy(explain):
    job = Program(10)
    job.main.wait(5000, "clock_nanosleep", None, STEP)
    answer = explain(job)

    assert (answer.causes, answer.conclusive) == ([], False)
    assert answer.notes[0].endswith("job.py (pid 10) is in one long sleep, at step (job.py:20).")


def test_waiting_for_an_accelerator_or_a_timer_is_own_work(explain):
    job = Program(10)
    loop = stack(MAIN, library("select", "selectors.py", root=STDLIB))
    for _ in range(10):
        job.main.run(50, stack(STEP, "cudaStreamSynchronize (libcudart.so.12)"))
        job.main.wait(30, "poll", 77, stack(STEP, "?? (libcuda.so.1)"))
        job.main.wait(20.06, "epoll_wait", at=loop)

    assert shares(explain(job)) == ("healthy", {"own_work": 100})


@pytest.mark.parametrize("workers_mark, pid, region", [(False, 10, "gather"), (True, 11, "decode")])
def test_a_cause_names_the_innermost_region_that_holds_most_of_it(
    explain, workers_mark, pid, region
):
    trainer, worker = loader_job(read_slowly, workers=1)
    trainer.add("epoch", "app", 0, 800_000, level=1)
    for step in range(10):
        trainer.add("gather", "app", step * 80_000, 60_000, level=2)
        trainer.add("check", "app", step * 80_000, 10_000, level=3)
        trainer.add("enumerate(DataLoader)#Iter.__next__", "record_function", step * 80_000, 59_000)
        if workers_mark:
            worker.add("decode", "app", step * 80_000, 60_000, level=1)
    (cause,) = explain(trainer, worker).causes

    assert cause.region == region
    assert cause.lines[-1] == f"job.py (pid {pid}) is in the region {region}"


@pytest.mark.parametrize("marked", [0, 1], ids=["waiter", "worker"])
def test_a_hang_names_the_region_that_never_ended(cli, tmp_path, marked):
    trainer = Program(10)
    worker = Program(11, parent=trainer)
    trainer.main.pause(1000).wait(4000, "poll", None, NEXT_BATCH, object="pipe:[1]")
    worker.main.call("read", "/scratch/a", 5000, -1, LOAD_SAMPLE, unfinished=1)
    for level, name in enumerate(("all", "stage", "work"), 1):
        (trainer, worker)[marked].add(name, "app", 0, 5_000_000, level=level, unfinished=1)
    trainer.add("warm up", "app", 0, 900_000, level=4)
    trainer.save(tmp_path), worker.save(tmp_path)
    answer = json.loads(cli("why", "--json", tmp_path).out)

    assert (answer["verdict"], answer["causes"][0]["region"]) == ("hung", "work")
    assert f"(pid {10 + marked}) is in the region work" in cli("why", tmp_path).out


def test_a_save_is_named_after_its_last_rename(explain):
    job = Program(10)
    for n in range(4):
        job.main.pause(300).call("open", f"/scratch/.tmp{n}")
        job.main.call("write", f"/scratch/.tmp{n}", 200, 1 << 20)
        job.main.call("rename", f"/scratch/.tmp{n}", newpath_hash=job.name("/scratch/latest"))
    (cause,) = explain(job).causes

    assert (cause.kind, cause.file) == ("checkpoint", "/scratch/latest")


def test_time_that_lost_events_covered_is_not_own_work(explain):
    job = Program(10)
    job.main.run(400, STEP)._pass(600, "sleeping")
    job.lost = 7
    answer = explain(job)

    assert shares(answer) == ("healthy", {"own_work": 40, "unknown": 60})
    assert not answer.conclusive and answer.headline.startswith("No cause found")
    assert "Up to 7 events were lost" in answer.notes[0]


def test_without_waits_only_the_leaders_calls_count(explain):
    job, worker = pfw.Process(10), pfw.Process(11, ppid=10)
    for n in range(10):
        job.io("fsync", "/data/log", n * 100_000 + 70_000, 30_000)
        worker.io("read", "/data/a", n * 100_000, 90_000, ret=100)
    answer = explain(job, worker)

    assert (shares(answer), answer.conclusive) == (("slow", {"unknown": 70, "write": 30}), False)
    assert "has no waits" in answer.notes[0] and "cannot be told" in answer.notes[1]


def test_without_waits_marked_steps_show_what_was_waited_for(explain, tmp_path):
    pfw.training_job(tmp_path)
    answer = explain()

    assert (answer.steps.source, answer.steps.count) == ("regions", 10)
    assert [cause.kind for cause in answer.causes] == ["read"]


def test_names_are_escaped_for_the_terminal(cli, tmp_path):
    job = Program(10)
    job.main.call("read", "/data/\x1b[2J", 500, 10, own("f\x07", 1))
    job.save(tmp_path)

    assert r"/data/\x1b[2J" in (out := cli("why", tmp_path).out) and "\x07" not in out
