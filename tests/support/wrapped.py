"""Running programs under the mpi and hdf5 layers, and reading what they give."""

from support.tracer import BUILD

PROGRAMS = BUILD / "tests/wrappers"
FLAGS = ("-o", "out/t", "-d", "data", "--layers", "mpi,hdf5")

# Both MPIs keep to shared memory and the loopback interface.
LOCAL = {
    "UCX_TLS": "self,sm",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}
TWO_RANKS = {
    "mpich": ("mpiexec.mpich", "-hosts", "127.0.0.1", "-n", 2),
    "ompi": ("mpiexec.openmpi", "--oversubscribe", "--bind-to", "none", "-n", 2),
}


def library(layer):
    return str(BUILD / f"lib/dftracer/libdftracer_{layer}.so")


def run(tracer, *command, flags=(), env=None, **options):
    return tracer.run(*command, flags=(*FLAGS, *flags), env={**LOCAL, **(env or {})}, **options)


def ranks(tracer):
    """Their traces, in order. None has lost an event."""
    found = [trace for trace in tracer.traces() if trace.named("MPI_Init", "MPI_Init_thread")]
    assert not any(trace.lost for trace in found)
    return sorted(found, key=lambda trace: int(trace.metadata("PR")["rank"]))


def args(event, *keys):
    return tuple(event["args"].get(key) for key in keys)


def total(trace, name, key=None):
    """How many such calls there were, whole or summed, or the sum of one of their args."""
    whole = [event["args"][key] if key else 1 for event in trace.named(name)]
    summed = f"{key}_sum" if key else "dft_cnt"
    return sum(whole) + sum(line["args"][summed] for line in trace.sums if line["name"] == name)


def notices(trace, name, *keys):
    return [args(notice, *keys) for notice in trace.notices if notice["name"] == name]
