import contextlib
import itertools

import pytest
from guest import Guest, User

_folders = itertools.count(1)


def pytest_collection_modifyitems(items):
    """Slurm refuses to start once a v1 hierarchy has been mounted beside v2."""
    items.sort(key=lambda item: item.path.name != "test_slurm.py")


@pytest.fixture(scope="session")
def guest():
    """Booted, with the deb installed and nothing else done."""
    with contextlib.closing(Guest()) as booted:
        yield booted.install()


@pytest.fixture
def make_user(guest):
    made = []

    def make(name, parent=None):
        home = "/root" if name == "root" else f"/home/{name}"
        made.append(User(guest, name, f"{parent or home}/work{next(_folders)}"))
        return made[-1]

    # The tests restart the service more often than systemd lets anyone.
    guest.call("systemctl reset-failed")
    yield make
    for user in made:
        user.clean_up()


@pytest.fixture
def user(make_user):
    return make_user("user1")


@pytest.fixture
def other(make_user):
    return make_user("user2")


@pytest.fixture
def root(make_user):
    return make_user("root")
