"""Digests of the types that tapes hold, to tell when a tape is of another layout."""

import hashlib
import re
import subprocess

from support.tracer import ROOT

OUTSIDE_RECORDS_H = (
    *("process_entry", "process_fate", "place", "place_flags", "view"),
    *("layer_id", "via", "job_fact", "item", "item_kind"),
)
DEFINITION = re.compile(r"(?:struct|union|enum) (\w+) \{(.*?)\}(?: __attribute__\S+)?;", re.DOTALL)


def layout() -> dict[str, str]:
    """By type. Macros are expanded first, and neither comments nor spaces count."""
    command = ["cc", "-E", "-P", "-include", "tests/replay/tape.h", "bpf/tables.h"]
    text = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    bodies = dict(DEFINITION.findall(text))
    records = dict(DEFINITION.findall((ROOT / "bpf" / "records.h").read_text()))
    return {
        name: hashlib.sha256("".join(bodies[name].split()).encode()).hexdigest()[:12]
        for name in sorted({*records, *OUTSIDE_RECORDS_H})
    }


def check_layout(recorded: dict[str, str]) -> None:
    changed = sorted({name for name, _ in recorded.items() ^ layout().items()})
    if changed:
        raise ValueError(
            f"the tapes in tests/replay/fixtures are stale, since {', '.join(changed)} changed; "
            "run `make replay-fixtures` as root, and commit them"
        )
