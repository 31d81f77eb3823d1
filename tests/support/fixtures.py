"""The fixtures that every suite has."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.mounts import GatedMount
from support.namespaces import CLONE_NEWNS, new_network, unshare
from support.tracer import BUILD, CTL, VARIANTS, Service, Tracer, wait_until
from support.users import ALICE, BOB, User

# Two shards, so that parents and children fall on different ones.
SHARED_CONFIG = "shards: 2\n"


@pytest.fixture(scope="session")
def services():
    """A service for each variant, started at first use and shared. A guest may force "auto"."""
    started = {}

    def service(variant):
        if variant == "auto":
            variant = os.environ.get("DFTRACER_BPF_VARIANT", variant)
        if variant not in started:
            started[variant] = Service(variant, SHARED_CONFIG)
        return started[variant]

    yield service
    for running in started.values():
        running.__exit__()


@pytest.fixture(scope="session")
def own_network():
    """The library greets every daemon's beacon that it can see. Ask before any service starts."""
    with new_network():
        yield


@pytest.fixture
def tracer(services, tmp_path):
    """Traces through a service."""
    with Tracer(tmp_path, services("auto").socket) as made:
        yield made


@pytest.fixture(params=VARIANTS)
def each_tracer(request, services, tmp_path):
    """The same, once for each variant of the kernel programs."""
    socket = services(request.param).socket
    with Tracer(tmp_path, socket, DFTRACER_BPF_VARIANT=request.param) as made:
        yield made


@pytest.fixture
def lone_tracer(tmp_path):
    """Has no service, so it starts private daemons."""
    with Tracer(tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def scratch():
    """A tmpfs that every uid can enter, in a mount namespace that the machine does not see."""
    unshare(CLONE_NEWNS)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    with tempfile.TemporaryDirectory(prefix="dft-") as name:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", name], check=True)
        yield Path(name).resolve()
        subprocess.run(["umount", "--lazy", name], check=True)


@pytest.fixture(scope="session")
def programs(scratch):
    """Copies, since the build folder may be closed to other users."""
    folder = scratch / "bin"
    folder.mkdir()
    built = ("service/puppet", "faults/load", "regions/puppet-static")
    for program in (CTL, *(BUILD / "tests" / name for name in built)):
        Path(shutil.copy(program, folder)).chmod(0o755)
    return folder


@pytest.fixture
def folder(scratch):
    path = Path(tempfile.mkdtemp(dir=scratch, prefix=""))
    path.chmod(0o755)
    return path


@pytest.fixture
def stack():
    with contextlib.ExitStack() as made:
        yield made


@pytest.fixture
def service(services):
    return services("auto")


@pytest.fixture
def serve(stack, scratch):
    """Starts a service for this test alone: no other daemon or program can reach its beacon."""

    def start(config="", launcher=(), **options):
        launcher = (*launcher, "unshare", "--net")
        return stack.enter_context(Service(config=config, launcher=launcher, **options))

    return start


@pytest.fixture
def user(stack, folder, programs):
    numbers = itertools.count()

    def make(service, uid=ALICE, **options):
        made = User(folder / f"u{next(numbers)}", programs, service, uid, **options)
        return stack.enter_context(made)

    return make


def shared_user(user, service, uid):
    made = user(service, uid)
    wait_until(lambda: not made.recordings())
    return made


@pytest.fixture
def alice(user, service):
    return shared_user(user, service, ALICE)


@pytest.fixture
def bob(user, service):
    return shared_user(user, service, BOB)


@pytest.fixture
def root(user, service):
    return shared_user(user, service, 0)


@pytest.fixture
def gated(folder):
    mount = GatedMount(folder)
    yield mount
    mount.close()
