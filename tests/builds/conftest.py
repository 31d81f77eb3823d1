from collections.abc import Callable, Iterator

import pytest

pytest.register_assert_rewrite("roots")

from roots import Root  # noqa: E402


@pytest.fixture(scope="module")
def bare_root(request: pytest.FixtureRequest) -> Iterator[Callable[[int, str], Root]]:
    """Makes roots, and removes them unless a test has failed."""
    made: list[Root] = []

    def make(release: int, name: str) -> Root:
        made.append(Root(release, name))
        return made[-1]

    yield make
    if not request.session.testsfailed:
        for root in made:
            root.remove()
