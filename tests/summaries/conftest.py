import subprocess

import pytest
from support.mounts import mount_tmpfs


@pytest.fixture
def mount(folder):
    """Makes a file system of that name that anyone may write on."""
    made = []

    def make(name):
        made.append(mount_tmpfs(folder / name, "mode=777"))
        return made[-1]

    yield make
    subprocess.run(["umount", "--lazy", *made], check=bool(made), capture_output=True)
