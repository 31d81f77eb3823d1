"""Tags: the values that an event carries in its `args`."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum
from numbers import Integral, Real
from typing import Any, Union

TagValueTuple = tuple[int, Union[int, float, str]]
Tags = dict[str, TagValueTuple]

# Analyzers do arithmetic on these, and drop an event in which one is not a number.
STANDARD_TAGS: dict[str, type] = {"epoch": int, "step": int, "image_idx": int, "image_size": float}
# Regions of this category may mark steps, so they say when they delivered no batch.
LOADER_CAT = "dataloader"
EXHAUSTED: Tags = {"exhausted": (0, 1)}


class TagType(IntEnum):
    KEY = 0
    VALUE = 1
    IGNORE = 2


class TagDType(IntEnum):
    INT = 0
    FLOAT = 1
    STRING = 2


class TagValue:
    """A tag's value, converted to `dtype`, with the role that it plays in aggregation."""

    def __init__(
        self, value: Any, dtype: TagDType = TagDType.STRING, tag_type: TagType = TagType.KEY
    ) -> None:
        self._dtype = dtype
        self._tag_type = tag_type
        self._value: int | float | str = (int, float, str)[dtype](value)

    def value(self) -> TagValueTuple:
        return int(self._tag_type), self._value


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"


def to_tag(value: object) -> TagValueTuple:
    if isinstance(value, TagValue):
        return value.value()
    if isinstance(value, (int, float, str)):
        return 0, value
    if isinstance(value, Integral):
        return 0, int(value)
    if isinstance(value, Real):
        return 0, float(value)
    return 0, _text(value)


def add_standard_tag(tags: Tags, key: str, value: Any) -> None:
    """Never raises: the value may be anything that the program happens to call `step`."""
    number = STANDARD_TAGS[key]
    if type(value) is int and number is int:
        tags[key] = 0, value
    elif isinstance(value, TagValue):
        tags[key] = value.value()
    # Reading a tensor that is not on the CPU would wait for its device.
    elif value is not None and not callable(value):
        try:
            if getattr(value, "is_cpu", True):
                tags[key] = 0, number(value)
        except Exception:
            if isinstance(value, (str, tuple, list, float)):
                tags[f"{key}_text"] = 0, _text(value)


def make_tags(
    epoch: object = None,
    step: object = None,
    image_idx: object = None,
    image_size: object = None,
    args: Mapping[str, Any] | None = None,
) -> Tags:
    tags: Tags = {}
    if epoch is not None:
        add_standard_tag(tags, "epoch", epoch)
    if step is not None:
        add_standard_tag(tags, "step", step)
    if image_idx is not None:
        add_standard_tag(tags, "image_idx", image_idx)
    if image_size is not None:
        add_standard_tag(tags, "image_size", image_size)
    if args:
        for key, value in args.items():
            tags[key] = to_tag(value)
    return tags
