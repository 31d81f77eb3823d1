"""Does what a page says, with the built programs and this machine's PyTorch."""

import os
import shutil
import subprocess
from pathlib import Path

from support.tracer import BUILD, VENVS, clean_environment
from support.wrapped import LOCAL

from . import pages


def _run(command: list[str | Path], folder: Path, temporary: Path) -> str:
    path = f"{VENVS / 'torch/bin'}{os.pathsep}{os.environ['PATH']}"
    env = clean_environment(folder / "no-service", PATH=path, TMPDIR=str(temporary), COLUMNS="100")
    env.update(LOCAL, HYDRA_IFACE="lo")
    result = subprocess.run(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make_source_folder(folder: Path) -> Path:
    """As much of a built source folder as the pages use. Returns its examples."""
    (folder / "build").symlink_to(BUILD.resolve())
    return shutil.copytree(pages.EXAMPLES, folder / "docs/examples")


def follow(page: Path, source: Path, temporary: Path) -> tuple[list[tuple[pages.Block, str]], Path]:
    """Returns the page's answers, and the folder that it worked in, which is under `temporary`."""
    outputs = source / "outputs"
    outputs.mkdir()
    _run(["bash", "-c", pages.script(page, str(outputs))], source, temporary)
    return pages.answers(page, outputs), Path((outputs / "folder").read_text().strip())


def run_demo(source: Path, temporary: Path) -> list[tuple[pages.Block, str]]:
    (shown,) = (block for block in pages.blocks(pages.README) if block.language == "text")
    return [(shown, _run([source / "docs/examples/demo.sh", "build", "demo"], source, temporary))]
