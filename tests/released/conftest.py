import json

import pytest
from support.tracer import BUILD

pytest.register_assert_rewrite("released.recordings")


@pytest.fixture
def inspect(lone_tracer):
    """Runs today's dftracer-inspect, or another, and returns the summary."""

    def summarise(path, command=(BUILD / "bin/dftracer-inspect",), **options):
        return json.loads(lone_tracer.call(*command, "summary", "--json", path, **options).stdout)

    return summarise
