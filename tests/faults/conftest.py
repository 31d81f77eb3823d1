import pytest


@pytest.fixture(scope="session", autouse=True)
def isolation(own_network, programs):
    """Before any service starts."""
