import pytest

pytest.register_assert_rewrite("support")

pytest_plugins = ["support.fixtures"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"services", "lone_tracer", "scratch"} & set(item.fixturenames):
            item.add_marker("records")
