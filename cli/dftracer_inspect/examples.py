"""The examples that end each command's --help."""

from __future__ import annotations

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Mapping

_EXAMPLES = {
    "why": ["traces/", "--from 60 --to 120 traces/", "--job 1234567"],
    "summary": ["traces/", "--json traces/"],
    "diff": ["before/ after/", "--jobs 1234567 1234599"],
    "report": ["traces/ -o report.html"],
    "jobs": ["--top 20"],
    "timeline": ["traces/ --from 60 --to 62 -o timeline.json"],
    "validate": ["traces/"],
    "export": ["traces/ -o events.parquet", "traces/ --folded waiting -o waits.folded"],
    "sql": ["'SELECT name, count(*) FROM events GROUP BY name' traces/"],
    "import-etdump": ["model.etdump -o model.pfw"],
}


def add_examples(commands: Mapping[str, ArgumentParser]) -> None:
    for name, parser in commands.items():
        lines = (f"  {parser.prog} {arguments}" for arguments in _EXAMPLES[name])
        parser.epilog = "\n".join(["Examples:", *lines])
        parser.formatter_class = RawDescriptionHelpFormatter
