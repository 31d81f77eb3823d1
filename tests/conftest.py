import os

import pytest

pytest.register_assert_rewrite("support")

pytest_plugins = ["support.fixtures"]


def pytest_sessionstart():
    """See run_suites.py."""
    from support.namespaces import leave_network

    if os.environ.pop("DFTRACER_OWN_NETWORK", ""):
        leave_network()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"services", "lone_tracer", "scratch"} & set(item.fixturenames):
            item.add_marker("records")
