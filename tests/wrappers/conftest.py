import shutil
import subprocess

import pytest
from support.tracer import BUILD, ROOT


def build_with(variant, *libraries):
    """hdf5_calls, built with conda-forge's HDF5."""
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    prefix = BUILD / f"tests/conda-hdf5-{variant}"
    channel = ("--override-channels", "--channel", "conda-forge")
    if not (prefix / "include/hdf5.h").exists():
        subprocess.check_call(
            ["micromamba", "create", "-qyp", prefix, *channel, f"hdf5=*={variant}*"]
        )
    flags = (f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lhdf5")
    source = ROOT / "tests/wrappers/programs/hdf5_calls.c"
    subprocess.check_call(["cc", "-O2", source, *flags, *libraries, "-o", prefix / "hdf5_calls"])
    return prefix / "hdf5_calls"


@pytest.fixture(scope="session")
def newest():
    return build_with("nompi")


@pytest.fixture(scope="session")
def newest_parallel():
    return build_with("mpi_mpich", "-lmpi")
