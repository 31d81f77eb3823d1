"""Programs run in an environment with the built wheel and PyTorch, against a real daemon."""

import os
import signal
import subprocess
import sysconfig

import pytest
from support.python_jobs import PROGRAMS, WHEEL, Environment, Job, WarmJob


def environment_with_torch(folder):
    environment = Environment(folder)
    (environment.site / "torch.pth").write_text(sysconfig.get_path("purelib"))
    return environment


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    environment = environment_with_torch(tmp_path_factory.mktemp("installed"))
    environment.pip("install", "--no-deps", WHEEL)
    return environment


@pytest.fixture(scope="session")
def without_package(tmp_path_factory):
    return environment_with_torch(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="session")
def new_job(tmp_path_factory, installed, services):
    socket = services("auto").socket
    return lambda environment=installed: Job(tmp_path_factory.mktemp("job"), environment, socket)


@pytest.fixture
def job(new_job):
    return new_job()


@pytest.fixture(scope="session")
def new_warm_job(tmp_path_factory, installed, services, new_job):
    socket = services("auto").socket
    with subprocess.Popen(
        [installed.python, PROGRAMS / "warm.py"],
        env={**new_job().env, "DFTRACER_RUN": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as server:
        assert server.stdout.readline() == "ready\n"
        yield lambda: WarmJob(tmp_path_factory.mktemp("job"), installed, socket, server)
        os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture
def warm_job(new_warm_job):
    return new_warm_job()
