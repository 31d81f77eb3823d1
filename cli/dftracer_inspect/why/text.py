"""The answer on one screen."""

from __future__ import annotations

import shutil
import textwrap

from ..units import plural, printable, seconds
from .result import LEAST_CAUSE, OWN_WORK, UNKNOWN, WHOLE, Cause, Explanation, Period

CAUSES_SHOWN = 3
NOTES_SHOWN = 4
_INDENT = " " * 6


def text_width() -> int:
    return max(40, min(shutil.get_terminal_size((100, 0)).columns, 110))


def format_text(explanation: Explanation) -> str:
    width = text_width()

    def wrap(text: str, first: str = "", rest: str = "  ") -> str:
        return textwrap.fill(
            printable(text),
            width,
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )

    def cause_lines(cause: Cause, in_full: bool) -> list[str]:
        first, *rest = cause.lines
        if not in_full:
            first, rest = first + (f", at {cause.code}" if cause.code else ""), []
        elif cause.remedy:
            rest.append(f"Try: {cause.remedy}")
        return [wrap(first, f"{cause.share:4.0%}  ", _INDENT)] + [
            wrap(t, _INDENT, _INDENT) for t in rest
        ]

    lines = [wrap(explanation.headline)]
    for n, cause in enumerate(explanation.causes):
        lines += cause_lines(cause, n < CAUSES_SHOWN and explanation.verdict != "healthy")
    lines.append("")
    if explanation.verdict != "hung":
        lines.append(wrap(_shares(explanation.judged)))
    if steps := explanation.steps:
        count = ("at least " if steps.source == "stacks" else "") + plural(steps.count, "step")
        lines.append(
            wrap(
                f"Steps: {count}, typically {seconds(steps.median_s)} each; "
                f"{steps.data_wait_share:.0%} of their time is spent waiting for data."
            )
        )
    startup, steady = explanation.startup, explanation.steady
    if (
        startup
        and explanation.judged is steady
        and startup.length_s > LEAST_CAUSE * steady.length_s
    ):
        lines.append(
            f"Start-up took {seconds(startup.length_s)} before that" + ".:"[bool(startup.causes)]
        )
        for cause in startup.causes[:CAUSES_SHOWN]:
            lines += cause_lines(cause, False)
    elif startup and steady and explanation.judged.name == WHOLE:
        lines.append(wrap(f"Start-up took {seconds(startup.length_s)}. {_shares(steady)}"))
    notes = explanation.notes
    lines += [wrap(f"Note: {note}") for note in notes[:NOTES_SHOWN]]
    if len(notes) > NOTES_SHOWN:
        lines.append(f"Note: --json has {len(notes) - NOTES_SHOWN} more.")
    return "\n".join(lines).rstrip()


def _shares(period: Period) -> str:
    names = {OWN_WORK: "own work", UNKNOWN: "not known"}
    shown = [
        f"{names.get(kind, kind)} {share:.0%}"
        for kind, share in sorted(period.time.items(), key=lambda pair: -pair[1])
        if share >= 0.005
    ]
    return f"The {period.name} ({seconds(period.length_s)}): {', '.join(shown)}."
