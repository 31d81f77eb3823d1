import json
import platform

import pytest

from .layout import check_layout
from .tapes import ORIGIN


@pytest.fixture(scope="session", autouse=True)
def _usable_tapes():
    origin = json.loads(ORIGIN.read_text())
    check_layout(origin["layout"])
    if origin["machine"] != platform.machine():
        pytest.skip(f"the tapes have the syscall numbers of {origin['machine']}")
