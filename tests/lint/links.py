"""Fails if a link in the manual leads nowhere, or if the source names a page that is gone."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

SOURCES = ("bpf", "cli", "daemon", "lib", "packaging")
FENCED = re.compile(r"^ *```.*?^ *```", re.M | re.S)
INLINE_CODE = re.compile(r"`[^`\n]*`")
LINK = re.compile(r"\]\(([^)\s]+)\)")
HEADING = re.compile(r"^#+ +(.*)", re.M)
PAGE_IN_SOURCE = re.compile(rb"(?<![\w/])docs/[\w-]+\.md")


def prose(page: Path) -> str:
    """Without its blocks of code, but with every line in its place."""
    return FENCED.sub(lambda block: "\n" * block[0].count("\n"), page.read_text())


@cache
def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    names = Counter(
        re.sub(r"[^\w -]", "", LINK.sub("", heading).strip().lower()).replace(" ", "-")
        for heading in HEADING.findall(prose(page))
    )
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def broken_links(page: Path) -> Iterator[str]:
    for number, line in enumerate(prose(page).splitlines(), 1):
        for link in LINK.findall(INLINE_CODE.sub("", line)):
            if re.match(r"\w+:", link):
                continue
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists():
                yield f"{page}:{number}: there is no {name}"
            elif anchor and target.suffix == ".md" and anchor not in anchors(target):
                yield f"{page}:{number}: {target.name} has no heading for #{anchor}"


def missing_pages(root: Path) -> Iterator[str]:
    for source in (path for folder in SOURCES for path in (root / folder).rglob("*")):
        if source.is_file() and "__pycache__" not in source.parts:
            for name in map(bytes.decode, PAGE_IN_SOURCE.findall(source.read_bytes())):
                if not (root / name).exists():
                    yield f"{source}: there is no {name}"


def main(root: Path) -> int:
    pages = [root / "README.md", *sorted((root / "docs").rglob("*.md"))]
    faults = [*(fault for page in pages for fault in broken_links(page)), *missing_pages(root)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
