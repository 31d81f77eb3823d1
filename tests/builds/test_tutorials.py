"""A newcomer's first hour on a bare Debian: the demo, both tutorials, and pip."""

from collections.abc import Callable

import pytest
from roots import Root, assert_demo_records
from tutorials import pages


@pytest.fixture(scope="module")
def root(bare_root: Callable[[int, str], Root]) -> Root:
    made = bare_root(13, "tutorials")
    assert_demo_records(made)
    return made


@pytest.mark.parametrize("name", pages.TUTORIALS)
def test_a_tutorial_shows_what_comes_out_on_an_idle_machine(root: Root, name: str) -> None:
    page, outputs = pages.TUTORIALS[name], root.path / f"outputs-{name}"
    outputs.mkdir()
    root.run("bash", "-c", pages.script(page, f"/{outputs.name}", installs=True))
    for shown, output in pages.answers(page, outputs):
        assert pages.form(output) == pages.form(shown.text) != [], output


def test_the_readmes_install_gives_why(root: Root) -> None:
    (install,) = (block.text for block in pages.blocks(pages.README) if "pip install" in block.text)
    root.run("bash", "-ec", install.replace("sudo ", ""))
    assert '"verdict"' in root.run("env/bin/dftracer-ctl", "why", "--json", "--", "sleep", "1")
