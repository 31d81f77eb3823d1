"""Any trace gets an answer that adds up, however little sense its events make together."""

import json
import random

import pytest
import schedules
from dftracer_inspect import why
from dftracer_inspect.trace import open_trace
from dftracer_inspect.why.causes import KINDS_OF_CAUSE
from schedules import STDLIB, Program, library, own, stack

CALLS = (
    *("futex", "futex", "poll", "read", "write", "wait4", "clock_nanosleep", "epoll_wait"),
    *("flock", "fault", "openat", "recvfrom", "mmap", "pselect6", "unknown", None),
)
STACKS = (
    *(None, None, ";", "(", "?? ()", schedules.STEP, schedules.FORKED),
    *(schedules.NEXT_BATCH, schedules.LOAD_SAMPLE, schedules.AWAIT_INDEX),
    "main (sim);MPI_Allreduce (libmpi.so.40)",
    "main (sim);?? (libgomp.so.1)",
    "main (sim);pthread_mutex_lock (libc.so.6)",
    "Py_FinalizeEx (python3)",
    stack(schedules.MAIN, "_find_and_load (<frozen importlib._bootstrap>:1)"),
    stack(schedules.STEP, "garbage collection (python)"),
    stack(own("save", 3), library("save", "torch/serialization.py")),
    stack(schedules.MAIN, library("map", "multiprocessing/pool.py", root=STDLIB)),
)
FILES = ("/scratch/a/1.jpg", "/scratch/b/2.jpg", "/ckpt.pt", "/dev/shm/torch_1", "relative", "/")
FILE_CALLS = ("read", "write", "open", "stat", "fsync", "flock", "mmap", "rename", "close")


def act(rng, thread, threads, palette):
    ms, at = rng.choice((0.01, 0.5, 3, 20, 200)) * (0.5 + rng.random()), rng.choice(palette)
    choice = rng.randrange(9)
    if choice < 2:
        thread.run(ms, at, rng.choice((None, None, "fault", "read")))
    elif choice == 2:
        thread.queue(ms)
    elif choice == 3:
        thread.call(rng.choice(FILE_CALLS), rng.choice(FILES), ms, rng.choice((-1, 0, 1 << 20)), at)
    elif choice == 4:
        thread.short_sleeps(ms, rng.choice(CALLS), rng.choice(threads))
    elif choice == 5:
        # Events may overlap, or leave a gap.
        thread.finish().now += rng.choice((-1, 1)) * min(ms, thread.now)
    else:
        wait(rng, thread, ms, rng.choice(("interrupt", "kernel", 999, None, *threads)), threads, at)


def wait(rng, thread, ms, by, threads, at):
    facts = (
        {},
        {"object": "pipe:[1]"},
        {"object": "socket:[2]", "peer": "10.0.0.1:80"},
        {"file": rng.choice(FILES), "uninterruptible": rng.randrange(2)},
        {"lock": "gil", "gil_holder": rng.choice(threads).tid},
        {"address": rng.randrange(2), "stopped": int(rng.random() < 0.1)},
    )
    thread.wait(ms, rng.choice(CALLS), by, at, **rng.choice(facts))


def random_job(rng):
    programs = []
    for pid in range(10, 10 * rng.randrange(2, 7), 10):
        app, parent = (
            rng.choice(("job.py", "job.py", "sh", "tee")),
            rng.choice([None, *programs * 3]),
        )
        host = parent.host if parent else rng.choice(("node1", "node2"))
        born = rng.choice((None, rng.random() * 300))
        programs.append(Program(pid, app, parent, host, rng.choice((None, None, 0, 1)), born))
        for tid in range(pid + 1, pid + rng.randrange(3)):
            programs[-1].thread(tid, rng.random() * 300)
    threads = [thread for program in programs for thread in program.threads]
    palette, is_stuck = rng.sample(STACKS, rng.randrange(1, 6)), rng.random() < 0.4
    for thread in threads:
        for _ in range(rng.choice((0, 3, 40))):
            act(rng, thread, threads, palette)
        if is_stuck:
            wait(rng, thread, 20_000 - thread.now, None, threads, rng.choice(palette))
    for program in programs:
        if rng.random() < 0.3:
            program.exit(**rng.choice(({"status": 0}, {"status": 1}, {"signal": 9})))
    return programs


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(8, 400))]
)
def test_any_trace_gets_an_answer_that_adds_up(tmp_path, seed):
    for program in random_job(random.Random(seed)):
        program.save(tmp_path)
    with open_trace([tmp_path]) as trace:
        answer = why.explain(trace)

    for period in filter(None, (answer.judged, answer.startup, answer.steady)):
        assert sum(period.time.values()) == pytest.approx(1)
        assert min(period.time.values()) >= 0
        wanted = {kind for kind in KINDS_OF_CAUSE if period.time.get(kind, 0) >= 0.05}
        assert {cause.kind for cause in period.causes} == wanted
        shares = [cause.share for cause in period.causes]
        assert shares == sorted(shares, reverse=True)
        assert all(cause.evidence and cause.remedy for cause in period.causes)
    assert (answer.verdict == "slow") == (answer.judged.lost >= 0.1) or answer.verdict == "hung"
    assert all(a.end_s == b.start_s <= b.end_s for a, b in zip(answer.path, answer.path[1:]))
    assert answer.path[0].start_s - 1e-6 <= answer.judged.start_s
    assert answer.judged.end_s <= answer.path[-1].end_s + 1e-6
    json.dumps(answer.as_json(), allow_nan=False)
    assert why.format_text(answer).startswith(answer.headline[:30])
