"""The small jobs and stacks that the tests of `why` share."""

from schedules import (
    AWAIT_INDEX,
    LOAD_SAMPLE,
    MAIN,
    NEXT_BATCH,
    STDLIB,
    Program,
    library,
    stack,
)

BARRIER = "main (sim sim.c:12);MPI_Barrier (libmpi.so.40);?? (libopen-pal.so.40)"
SOLVE = "main (sim sim.c:11);solve (sim sim.c:5)"
QUEUE_GET = stack(MAIN, library("get", "queue.py", root=STDLIB))
POOL_MAP = stack(MAIN, library("map", "multiprocessing/pool.py", root=STDLIB))
POOL_WORKER = library("worker", "multiprocessing/pool.py", 125, STDLIB)


def shares(answer):
    """In whole per cent."""
    rounded = {kind: round(100 * share) for kind, share in answer.time.items()}
    return answer.verdict, {kind: share for kind, share in rounded.items() if share}


def loader_job(load, workers=2, cpus="0-7"):
    """Ten steps of 20 ms, each after 60 ms in which `load` runs in the next worker."""
    trainer = Program(10)
    team = [
        Program(11 + n, parent=trainer, name="pt_data_worker", cpus=cpus) for n in range(workers)
    ]
    for step in range(10):
        trainer.main.wait(60, "poll", team[step % workers].main, NEXT_BATCH, object="pipe:[1]")
        trainer.main.call("mmap", f"/dev/shm/torch_{step}").pause(19.998)
        for worker in team:
            load(worker.main, f"/scratch/set/{worker.pid}/{step}.jpg")
            worker.main.wait(20, "poll", trainer.main, AWAIT_INDEX)
    return trainer, *team


def read_slowly(thread, path):
    thread.call("read", path, 60, 60 << 10, LOAD_SAMPLE, storage_bytes=60 << 10)


def ranks(count):
    return [Program(10, "sim", host=f"node{rank}", rank=rank) for rank in range(count)]
