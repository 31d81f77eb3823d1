import os
import signal
import tempfile
from pathlib import Path

import pytest
from support.c_jobs import Job
from support.namespaces import new_network
from support.processes import private_daemons
from support.tracer import Service


def module_unless_emulated(fixture_name, config):
    """An emulated Arm kernel takes long to load the service's programs."""
    return "session" if config.pluginmanager.has_plugin("arm.choice") else "module"


@pytest.fixture(scope=module_unless_emulated, autouse=True)
def own_abstract_sockets():
    """The library greets every beacon that it can see, and these tests stop and fake daemons."""
    with new_network():
        yield


@pytest.fixture(scope=module_unless_emulated)
def service():
    with Service(os.environ.get("DFTRACER_BPF_VARIANT", "auto"), "shards: 2\n") as running:
        yield running
        assert running.process.poll() is None


def make_job(socket=None):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        job = Job(Path(folder), socket or Path(folder, "socket"))
        yield job
        job.close()
        for pid in private_daemons(job.socket):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def job(service):
    """A job on a node with the service."""
    yield from make_job(service.socket)


@pytest.fixture
def lone_job():
    """A job on a node with no daemon."""
    yield from make_job()
