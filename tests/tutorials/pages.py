"""Reads the commands and outputs of a page.

An `sh` block is run. A `text` block is the stdout of the `sh` block before it. A `python` or `c`
block is quoted from an example. A comment on the line above a block changes that:

    <!-- installs -->               run only on a bare machine
    <!-- not run -->                needs a cluster, or a job of the reader's
    <!-- picture: HTML PNG -->      the command writes HTML, and PNG is a picture of it
    <!-- excerpt: START | START --> only the paragraphs that begin so
"""

import re
from dataclasses import dataclass
from pathlib import Path

from support.tracer import ROOT

README = ROOT / "README.md"
EXAMPLES = ROOT / "docs/examples"
TUTORIALS = {"training": ROOT / "docs/tutorial.md", "mpi": ROOT / "docs/tutorial-mpi.md"}

_BLOCK = re.compile(r"^(?:<!-- ([a-z ]+?)(?:: ([^\n]*))? -->\n)?```(\w+)\n(.*?)^```$", re.M | re.S)


@dataclass
class Block:
    mark: str | None
    argument: str | None
    language: str
    text: str
    span: tuple[int, int]

    def part_of(self, output: str) -> str:
        """What this block would show of a command's output."""
        if self.mark != "excerpt":
            return output
        starts = tuple(self.argument.split(" | "))
        paragraphs = output.rstrip().split("\n\n")
        return "\n\n".join(text for text in paragraphs if text.startswith(starts)) + "\n"


def blocks(page: Path) -> list[Block]:
    found = [Block(*match.groups(), match.span(4)) for match in _BLOCK.finditer(page.read_text())]
    assert {block.mark for block in found} <= {None, "installs", "not run", "picture", "excerpt"}
    return found


def script(page: Path, outputs: str, installs: bool = False) -> str:
    """The commands, for one shell. Block N's stdout goes to the file `outputs`/N."""
    skipped = {"not run"} if installs else {"not run", "installs"}
    lines = ["set -e"]
    for number, block in enumerate(blocks(page)):
        if block.language == "sh" and block.mark not in skipped:
            lines.append(f"{{\n{block.text}}} >'{outputs}/{number}'")
    return "\n".join([*lines, f"pwd >'{outputs}/folder'"])


def answers(page: Path, outputs: Path) -> list[tuple[Block, str]]:
    """Each output that the page shows, with what came out in its place."""
    return [
        (block, block.part_of((outputs / str(number - 1)).read_text()))
        for number, block in enumerate(blocks(page))
        if block.language == "text"
    ]


def form(output: str) -> list[str]:
    """What holds in every run: the verdict, the first cause and its line, findings and tables."""
    first, _, _ = output.partition("\n\n")
    found = re.findall(r"\A(?:Slow|Healthy|Hung|Faster|Slower|No difference|Too little)", output)
    if cause := re.search(r"^ *\d+%  (.*(?:\n {6}.*)*)", first, re.M):
        words = " ".join(cause[1].split())
        found.append(re.sub(r"/\S+/| \(\w+\)", "", words.partition(":")[0]))
        found += re.findall(r" at (\w+ \(\S+\))", words)[:1]
    found += re.findall(r"^\d\. (.*) \(about", output, re.M)
    return found + [" ".join(row.split()) for row in re.findall(r"^(.*)\n---", output, re.M)]
