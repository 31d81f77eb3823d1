"""Names the cause of a slow or hung job. docs/why-method.md describes the method."""

from .result import Cause, Explanation, Period, Segment, Steps
from .snapshots import split_inputs
from .text import format_text
from .verdict import explain

__all__ = [
    "Cause",
    "Explanation",
    "Period",
    "Segment",
    "Steps",
    "explain",
    "format_text",
    "split_inputs",
]
