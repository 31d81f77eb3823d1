"""The mpi layer in a flight recorder."""

from support.tracer import CTL, wait_until
from support.traces import Trace
from support.wrapped import FLAGS, LOCAL, PROGRAMS, args, notices, total

KEEP = ("--keep-last", "1h")


def test_a_dump_has_a_ranks_sums_and_the_call_that_it_is_in(tracer):
    command = (PROGRAMS / "mpi_calls-mpich", "hang")
    job = tracer.spawn(CTL, "run", *FLAGS, *KEEP, "--", *command, env=LOCAL)
    pid = int(job.stdout.readline())
    wait_until(lambda: "MPI_Recv" in tracer.ctl("status", "--json").stdout)
    dumps = [tracer.ctl("dump", "--pid", pid).stdout.split() for _ in range(2)]
    job.terminate()
    job.wait()
    for paths in dumps:
        (trace,) = [trace for trace in map(Trace, paths) if trace.pid == pid]
        assert total(trace, "MPI_Send") == 1000 and notices(trace, "wrapped")
        assert [args(call, "unfinished", "tag") for call in trace.named("MPI_Recv")] == [(1, 9)]


def test_a_dump_says_that_a_program_has_not_loaded_the_wrappers(tracer):
    command = ("env", "-u", "LD_PRELOAD", "sh", "-c", "echo >data/f; echo $$; read go")
    job = tracer.spawn(CTL, "run", *FLAGS, *KEEP, "--", *command)
    tracer.ctl("dump", "--pid", int(job.stdout.readline()))
    job.communicate("\n")
    assert ("mpi", "not_loaded") in notices(tracer.trace(), "unwrapped", "layer", "reason")
