"""Writes the attribute lustre.lov as Lustre's lustre_user.h lays it out."""

import struct

PATTERNS = {"raid0": 1, "overstriped": 0x201, "mdt": 0x100, "released": 0x80000001, "other": 2}


def component(stripe_size, stripe_count, start=0, end=-1, pattern="raid0", mirror=0, **more):
    """As a trace has it. `more` may be `pool` and `targets`."""
    place = {"start": start, "end": end, "stripe_size": stripe_size, "stripe_count": stripe_count}
    return {**place, "pattern": pattern, "mirror": mirror, **more}


def plain(part):
    magic = 0x0BD30BD0 if "pool" in part else 0x0BD10BD0
    sizes = part["stripe_size"], part["stripe_count"] & 0xFFFF
    head = struct.pack("<II16xIHH", magic, PATTERNS[part["pattern"]], *sizes, 7)
    pool = struct.pack("16s", part["pool"].encode()) if "pool" in part else b""
    return head + pool + b"".join(struct.pack("<20xI", n) for n in part.get("targets", []))


def composite(parts):
    entries, bodies = b"", b""
    for n, part in enumerate(parts):
        body, offset = plain(part), 32 + 48 * len(parts) + len(bodies)
        flags = 0x10 * ("targets" in part) | part.get("flags", 0)
        place = part["start"], part["end"], offset, len(body)
        entries += struct.pack("<IIqqII16x", part["mirror"] << 16 | n + 1, flags, *place)
        bodies += body
    size = 32 + len(entries + bodies)
    return struct.pack("<IIIHH16x", 0x0BD60BD0, size, 1, 0, len(parts)) + entries + bodies
