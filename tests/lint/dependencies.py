"""Checks a source tree against a table of what each part may use, and looks for circles.

Usage: dependencies.py TABLE, from the tree's root. A module is a .c file with its .h, or a module
of dftracer-inspect.
"""

from __future__ import annotations

import ast
import graphlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

Graph = dict[str, set[str]]

C_FOLDERS = ("bpf", "cli", "daemon", "lib")
PYTHON_PACKAGE = Path("cli/dftracer_inspect")


def read_table(path: Path) -> Graph:
    lines = (line.split("#")[0] for line in path.read_text().splitlines())
    rows = (line.split(":") for line in lines if line.strip())
    return {part: set(used.split()) for part, used in rows}


def included(source: Path) -> Iterator[Path]:
    for quote, name in re.findall(r'^\s*#\s*include\s*(["<])(.*?)[">]', source.read_text(), re.M):
        folders = [source.parent] * (quote == '"') + [Path(), Path("lib/include")]
        found = [folder / name for folder in folders if (folder / name).is_file()]
        if found:
            yield Path(os.path.normpath(found[0]))


def imported(source: Path) -> Iterator[Path]:
    """Also from inside a function, which hides a circle without removing it."""
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = [PYTHON_PACKAGE.name] * bool(node.level) + [node.module or ""]
            names = [".".join([*filter(None, origin), alias.name]) for alias in node.names]
        else:
            continue
        for package, module, *_ in (f"{name}.".split(".") for name in names):
            if package == PYTHON_PACKAGE.name:
                path = PYTHON_PACKAGE / f"{module}.py"
                yield path if path.exists() else PYTHON_PACKAGE / "__init__.py"


def find_uses() -> dict[Path, set[Path]]:
    c_files = (path for folder in C_FOLDERS for path in Path(folder).rglob("*.[ch]"))
    return {
        **{path: set(included(path)) for path in sorted(c_files)},
        **{path: set(imported(path)) for path in sorted(PYTHON_PACKAGE.glob("*.py"))},
    }


def module_of(path: Path) -> str:
    return str(path.with_suffix(""))


def part_of(path: Path, table: Graph) -> str | None:
    matches = (part for part in table if part == str(path.parent) or ("/" / path).match(f"/{part}"))
    return next(matches, None)


def usable_by(part: str, table: Graph) -> set[str]:
    return {part}.union(*(usable_by(used, table) for used in table.get(part, ())))


def circles(graph: Graph) -> Iterator[str]:
    users = {node: sorted(used - {node}) for node, used in graph.items()}
    while True:
        try:
            graphlib.TopologicalSorter(users).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
        yield " -> ".join(circle)
        users[circle[0]].remove(circle[1])


def problems(table: Graph) -> Iterator[str]:
    unchecked = table.pop("unchecked", set())
    for circle in circles(table):
        yield f"the table has a circle: {circle}"
        return

    def is_checked(path: Path) -> bool:
        return not unchecked & {str(path.parent), module_of(path)}

    modules: Graph = {}
    for source, uses in find_uses().items():
        if not is_checked(source):
            continue
        part = part_of(source, table)
        if part is None:
            yield f"{source} is in no part; give its folder a row in the table"
            continue
        for used in sorted(filter(is_checked, uses)):
            modules.setdefault(module_of(source), set()).add(module_of(used))
            if part_of(used, table) not in usable_by(part, table):
                yield f"{source} uses {used}, which the table does not allow {part}"
    for circle in circles(modules):
        yield f"modules use each other in a circle: {circle}"


if __name__ == "__main__":
    sys.exit("\n".join(problems(read_table(Path(sys.argv[1])))) or None)
