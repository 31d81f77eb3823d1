import ctypes
import shutil
from pathlib import Path

import pytest
from service.conftest import (  # noqa: F401
    alice,
    bob,
    folder,
    gated,
    root,
    scratch,
    serve,
    service,
    stack,
    user,
)
from support.tracer import BUILD, CTL

pytest.register_assert_rewrite("faults.harness")

CLONE_NEWNET = 0x40000000


@pytest.fixture(scope="session")
def programs(scratch):  # noqa: F811
    """Copies, since the build folder may be closed to other users."""
    # Instrumented programs greet every daemon's beacon that they can see.
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    copies = scratch / "bin"
    copies.mkdir()
    built = ("service/puppet", "faults/load", "regions/puppet-static")
    for program in (CTL, *(BUILD / "tests" / name for name in built)):
        Path(shutil.copy(program, copies)).chmod(0o755)
    return copies


@pytest.fixture(scope="session", autouse=True)
def isolation(programs):
    """Before any service starts."""
