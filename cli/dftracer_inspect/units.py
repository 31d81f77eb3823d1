"""Numbers and names as people read them."""

from __future__ import annotations

import re

# What a terminal obeys, what reorders or breaks a line, and what is invisible.
# lib/protocol/characters.h has the same list.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)
NAMED = 5


def printable(text: object) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def some(names: list[str]) -> str:
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more


def _scaled(value: float | None, base: int, units: tuple[str, ...]) -> str:
    if value is None:
        return "-"
    power = 0
    while value >= 999.5 and power < len(units) - 1:
        value, power = value / base, power + 1
    return f"{value:,.0f} {units[power]}" if value >= 999.5 else f"{value:.3g} {units[power]}"


def size(count: float | None) -> str:
    return _scaled(count, 1024, ("B", "KiB", "MiB", "GiB", "TiB", "PiB"))


def rate(bytes_per_second: float | None) -> str:
    return "-" if bytes_per_second is None else f"{size(bytes_per_second)}/s"


def seconds(value: float | None) -> str:
    if value is None:
        return "-"
    return _scaled(value * 1e9, 1000, ("ns", "us", "ms", "s")) if value else "0 s"


def share(part: float, whole: float) -> str:
    ratio = part / whole if whole else 0
    return "under 1%" if 0 < ratio < 0.01 else f"{ratio:.0%}"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
