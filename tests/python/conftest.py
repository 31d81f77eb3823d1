"""Programs run in an environment with the built wheel and PyTorch, against a real daemon."""

import sysconfig

import pytest
from support.python_jobs import WHEEL, Environment, Job


def environment_with_torch(folder):
    environment = Environment(folder)
    (environment.site / "torch.pth").write_text(sysconfig.get_path("purelib"))
    return environment


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    environment = environment_with_torch(tmp_path_factory.mktemp("installed"))
    environment.pip("install", WHEEL)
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
