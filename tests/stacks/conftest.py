import shutil

import pytest

from .frames import PROGRAMS


@pytest.fixture
def built(folder):
    """Copies of the programs, which any user can run and a test may delete."""
    return shutil.copytree(PROGRAMS, folder / "built")
