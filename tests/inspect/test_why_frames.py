import pytest
from dftracer_inspect.why.frames import IMPORT, Stacks


@pytest.mark.parametrize(
    "frame",
    [
        "<module> (/site-packages/torch/utils/data/datapipes/iter/__init__.py:1)",
        "_ResumeIteration (/site-packages/torch/utils/data/_utils/worker.py:9)",
    ],
)
def test_to_import_the_loader_is_not_to_fetch(frame):
    stack = Stacks().of(f"_find_and_load (<frozen importlib._bootstrap>:1);{frame}")
    assert stack.activity == IMPORT and "loader" not in stack.traits
