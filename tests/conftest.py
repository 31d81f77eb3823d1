import pytest
from support.namespaces import new_network
from support.tracer import VARIANTS, Service, Tracer

# Two shards, so that parents and children fall on different ones.
SHARED_CONFIG = "shards: 2\n"


@pytest.fixture(scope="session")
def services():
    """A service for each variant, started at first use and shared."""
    started = {}

    def service(variant):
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
