"""The command line of dftracer-inspect. It imports no library until a command needs one."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import math
import os
import pwd
import re
import signal
import sys
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import NoReturn

from . import InspectError, how_to_install, limits
from .completions import completions
from .examples import add_examples
from .units import printable

MIN_MEMORY = 1 << 30
# chrome://tracing reads the file into one string, and a string ends at about 512 MB.
DEFAULT_MAX_EVENTS = 2_000_000


def _with_unit(text: str, units: dict[str, float], example: str) -> float:
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*", text.lower())
    if not match or match[2] not in units or not math.isfinite(float(match[1])):
        raise argparse.ArgumentTypeError(f"{text!r} is not like {example}")
    return float(match[1]) * units[match[2]]


def _seconds(text: str) -> float:
    units = {"": 1, "s": 1, "ms": 1e-3, "us": 1e-6, "m": 60, "min": 60, "h": 3600}
    seconds = _with_unit(text, units, "1.5, 200ms or 3min")
    if seconds > 1e9:
        raise argparse.ArgumentTypeError(f"{text}: times count from the start of the trace")
    return seconds


def _memory(text: str) -> int:
    units = {
        prefix + end: 1024.0**power
        for power, prefix in enumerate("mgt", 2)
        for end in ("", "b", "ib")
    }
    amount = int(_with_unit(text, units, "2G or 1500M"))
    if not MIN_MEMORY <= amount < 1 << 50:
        raise argparse.ArgumentTypeError("must be between 1G and 1000T")
    return amount


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,16}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _text(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not UTF-8") from None
    return text


def _job(text: str) -> str:
    if not re.fullmatch(r"[^/\0]{1,63}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a job id")
    return text


def _address(text: str) -> str:
    if not re.fullmatch(r"((tcp|tls)://)?(\[[0-9a-fA-F:.]+\]|[\w.-]+):[0-9]{1,5}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not like tcp://head:8786")
    return text


def _user(text: str) -> int:
    try:
        return int(text) if re.fullmatch(r"[0-9]{1,10}", text) else pwd.getpwnam(text).pw_uid
    except (KeyError, ValueError):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a user here nor a uid") from None


def _listed(convert: Callable[[str], object]) -> Callable[[str], list[object]]:
    return lambda text: [convert(word.strip()) for word in text.split(",")]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """The message may quote a file name that the shell expanded."""
        super().error(printable(message))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="dftracer-inspect",
        description="Explains where a job's time went, from its DFTracer traces.",
        epilog="Start with: dftracer-inspect why FOLDER. Each command has its own --help.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, output: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose)
        if name == "sql":
            sub.add_argument(
                "query", type=_text, help="DuckDB SQL, such as 'SELECT count(*) FROM events'"
            )
        traces = "a trace file, or a folder of them"
        if name == "diff":
            sub.add_argument("before", metavar="BEFORE", help=traces)
            sub.add_argument("after", metavar="AFTER", help="the same, of another run")
            sub.add_argument(
                "--jobs", action="store_true", help="BEFORE and AFTER are ids of the site's jobs"
            )
        elif name in ("why", "summary", "report"):
            sub.add_argument("paths", nargs="*", metavar="TRACE", help=traces)
            sub.add_argument(
                "--job",
                type=_job,
                metavar="ID",
                help="read this job's summaries, from the site's folder or from the one given",
            )
            sub.add_argument(
                "--scheduler",
                type=_address,
                metavar="ADDRESS",
                help="let this Dask scheduler's workers read the traces, as in tcp://head:8786",
            )
        else:
            sub.add_argument("paths", nargs="+", metavar="TRACE", help=traces)
        if name != "diff":
            sub.add_argument(
                "--dump", type=_count, metavar="N", help="of a flight recorder's dumps, read this"
            )
        if output:
            sub.add_argument(
                "-o", "--output", type=Path, required=True, metavar=output, help="the file to write"
            )
        sub.add_argument(
            "--memory",
            type=_memory,
            default="2G",
            metavar="SIZE",
            help="memory to stay within; the rest goes to $TMPDIR (default 2G)",
        )
        sub.add_argument(
            "--no-cache",
            action="store_true",
            help="neither read nor keep a cache beside the traces",
        )
        sub.add_argument(
            "-q", "--quiet", action="store_true", help="show no progress, and no notes on stderr"
        )
        return sub

    why = command("why", "the cause of a slow or hung job, in one screen")
    summary = command("summary", "time in I/O, breakdowns, the slowest steps and findings")
    diff = command("diff", "what got faster or slower between two runs")
    report = command("report", "the verdict and the summary, as one offline page", "FILE.html")
    for sub, default in ((summary, "10, or 1000 with --json"), (report, "20")):
        sub.add_argument(
            "--top", type=_count, metavar="N", help=f"rows a table (default {default})"
        )
        sub.add_argument(
            "--compute",
            action="append",
            type=_text,
            default=[],
            metavar="NAME",
            help="the category or name of the regions that compute; repeatable",
        )
        sub.add_argument(
            "--all-findings", action="store_true", help="also those that cost under 2%% of the run"
        )

    purpose = "rank many jobs by time lost to I/O, by metadata load and by user"
    jobs = commands.add_parser("jobs", help=purpose, description=purpose)
    jobs.add_argument(
        "folder", nargs="?", metavar="FOLDER", help="a folder of summaries (default: the site's)"
    )
    jobs.add_argument(
        "--top", type=_count, metavar="N", help="rows a table (default 10, or 1000 with --json)"
    )
    jobs.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    for sub in (why, summary, diff, report, jobs):
        sub.add_argument("--user", type=_user, help="only this user's jobs; a name or a uid")

    timeline = command("timeline", "one Chrome JSON trace, for Perfetto", "FILE.json")
    for sub, (flag, name) in product(
        (why, summary, report, timeline), (("--from", "since"), ("--to", "until"))
    ):
        sub.add_argument(
            flag,
            dest=name,
            type=_seconds,
            metavar="TIME",
            help="seconds from the start of the trace, or with a unit: 200ms",
        )
    for flag, convert, what in (("--pid", _count, "processes"), ("--cat", _text, "categories")):
        timeline.add_argument(
            flag,
            action="extend",
            type=_listed(convert),
            default=[],
            metavar="LIST",
            help=f"only these {what}; comma-separated or repeated",
        )
    timeline.add_argument(
        "--max-events",
        type=_count,
        default=DEFAULT_MAX_EVENTS,
        metavar="N",
        help="refuse to write more (default %(default)s)",
    )

    validate = command("validate", "check that traces are whole; exits 1 if not")
    export = command("export", "the events table as Parquet, or folded stacks", "FILE")
    export.add_argument(
        "--folded",
        choices=("running", "waiting", "bytes"),
        help="write stacks for a flame graph, weighted by this (default for FILE.folded: running)",
    )
    sql = command("sql", "run a query over the events table")
    formats = sql.add_mutually_exclusive_group()
    formats.add_argument("--csv", action="store_true", help="print CSV")
    for place in (why, diff, summary, jobs, validate, formats):
        place.add_argument("--json", action="store_true", help="print JSON")

    purpose = "turn an ExecuTorch ETDump into a trace"
    etdump = commands.add_parser("import-etdump", help=purpose, description=purpose)
    etdump.add_argument("etdump", type=Path, metavar="ETDUMP", help="the file that a run wrote")
    etdump.add_argument(
        "--etrecord", type=Path, metavar="FILE", help="adds modules and source lines"
    )
    etdump.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE.pfw",
        help="gzipped if it ends in .gz (default: the ETDump's name with .pfw, in this folder)",
    )
    etdump.add_argument(
        "--start",
        type=_count,
        metavar="EPOCH_US",
        help="when the first event began (default: so that the last ends when ETDUMP was written)",
    )
    add_examples(commands.choices)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["--completions"]:
        print(*completions(parser, *words[1:2]), sep="\n")
        return 0
    options = parser.parse_args(words)
    since, until = getattr(options, "since", None), getattr(options, "until", None)
    if since is not None and until is not None and since > until:
        parser.error("--from is after --to")
    by_id = getattr(options, "job", None) or getattr(options, "jobs", False)
    if getattr(options, "paths", None) == [] and not by_id:
        parser.error("give a TRACE, or --job ID")
    if by_id and getattr(options, "scheduler", None):
        parser.error("--scheduler is for traces, and --job reads summaries")
    if getattr(options, "user", None) is not None and not by_id and options.command != "jobs":
        parser.error("--user goes with a job id")
    if getattr(options, "jobs", False) and "/" in options.before + options.after:
        parser.error("with --jobs, BEFORE and AFTER are job ids")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A trace may name files in letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    # The scratch folder must be removed when a batch system ends the job, too.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, unwind)
    # Nothing here multiplies matrices, and OpenBLAS would start a spinning thread on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Commands make millions of objects that last, and hardly any that only a search would free.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        if limits.too_little_to_start():
            raise MemoryError
        from .commands import run

        status = run(options)
        sys.stdout.flush()
        return status
    except ModuleNotFoundError as error:
        message = f"{error.name} is not installed. {how_to_install('inspect')}"
    except InspectError as error:
        message = str(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        named = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        message = limits.explain(error) or named
    except (KeyboardInterrupt, RuntimeError, MemoryError, ImportError, SystemError) as error:
        # DuckDB turns an interrupt during a query into a RuntimeError.
        if received:
            return 128 + received[0]
        if not (explanation := limits.explain(error)):
            raise
        message = explanation
    print(f"dftracer-inspect: {printable(message)}", file=sys.stderr)
    return 1
