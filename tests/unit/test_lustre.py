"""The parser of Lustre's layouts, under the sanitizers."""

import json
import random
import struct
import subprocess

from support.lustre import PATTERNS, component, composite, plain
from support.tracer import BUILD


def parse(attributes):
    joined = b"".join(struct.pack("=I", len(each)) + each for each in attributes)
    lines = subprocess.check_output([BUILD / "tests/unit/lustre"], input=joined).splitlines()
    assert len(lines) == len(attributes)
    return list(map(json.loads, lines))


def random_layout(rng):
    parts, start = [], 0
    for last in reversed(range(rng.randint(1, 6))):
        count, end = rng.choice([-1, 1, 4, 64]), start + rng.randrange(1 << 50) if last else -1
        pattern, mirror = rng.choice(list(PATTERNS)), rng.randrange(3)
        part = component(rng.randrange(1, 1 << 16) << 16, count, start, end, pattern, mirror)
        if count > 0 and rng.random() < 0.5:
            part["targets"] = rng.sample(range(5000), count)
        if rng.random() < 0.5:
            part["pool"] = "".join(rng.choices('ab"\\\n', k=rng.randint(1, 15)))
        parts.append(part)
        start = end
    return parts


def test_layouts_are_read_as_they_were_written():
    rng = random.Random(1)
    layouts = [random_layout(rng) for _ in range(500)]
    assert parse(list(map(composite, layouts))) == layouts
    simple = [[{**parts[0], "end": -1, "mirror": 0}] for parts in layouts]
    assert parse([plain(part) for (part,) in simple]) == simple


def test_what_holds_no_stripes_and_long_lists_are_left_out():
    first, wide = component(1 << 20, 1, end=1 << 30), component(1 << 20, 65)
    extension = component(1 << 16, 0, start=1 << 30, flags=0x40)
    attributes = [composite([first, extension]), plain({**wide, "targets": range(65)})]
    attributes += [struct.pack("<I12x", 0x0BD70BD0), composite([first] * 40)]
    assert parse(attributes) == [[first], [wide], [], [first] * 32]


def test_a_damaged_attribute_is_refused_or_gives_sane_parts():
    rng, damaged = random.Random(2), []
    for _ in range(3000):
        attribute = bytearray(composite(random_layout(rng)))
        for _ in range(rng.randrange(4)):
            attribute[rng.randrange(min(400, len(attribute)))] = rng.choice([0, 1, 128, 255])
        damaged.append(attribute[: rng.choice([None, rng.randrange(len(attribute))])])
    found = parse([b"", b"text", *damaged])
    assert found[:2] == [None, None] and 500 < found.count(None) < 2500
    for part in (part for parts in found for part in parts or []):
        assert part["start"] >= 0 and (part["end"] == -1 or part["end"] >= part["start"])
