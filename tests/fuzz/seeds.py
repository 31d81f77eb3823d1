"""Well-formed inputs for the fuzzers to start from."""

import struct

from support.tracer import BUILD

YAML = (
    "yaml=enable: True\ntracer:\n  log_file: ~/t.pfw\n  data_dirs: [a, &x /b, *x]\n"
    "  time_metric: ms\nfeatures: {io: {posix: on}, tid: no}\n"
)
CONTEXT = ["cwd=/tmp", "env=HOME=/home/u", "env=PWD=/tmp/.", "env=DFTRACER_CONFIGURATION=~/c", YAML]
REQUESTS = [
    ["op=start", "pid=1", "output=out/t", "data_dir=../d", "compress=0", "duration=1.5m", *CONTEXT],
    ["op=start", "cgroup=/none", "childless=1"],
    ["op=start", "pid=1", "cwd=/", "layers=stdio, Faults", "childless=1"],
    ["op=init", "io=1", "regions=1", "log=x.pfw.gz", "data_dirs=a:all: b", "implicit=1", *CONTEXT],
    ["op=init", "cwd=/", "env=DFTRACER_ENABLE=1", "env=DFTRACER_DATA_DIR=/a/./b:~", "log=o/"],
    ["op=stop", "id=3", "grace=250ms"],
    ["op=stop", "pid=1"],
    ["op=wait", "all=1"],
    ["op=status"],
    ["op=find", "pid=1"],
    ["op=hello", "probe=7f00"],
    ["op=finalize", "keep=1"],
]


def protocol():
    bodies = [b"".join(field.encode() + b"\0" for field in fields) for fields in REQUESTS]
    frames = [b"DFTC" + struct.pack("=II", 1, len(body)) + body for body in bodies]
    return [*bodies, b"".join(frames[4:])]


# As in bpf/records.h.
TRANSFER, CALL, FILE, IDENTITY, GAP, REGION, SUBMISSION, COMPLETION, FAULT = range(1, 10)
TALLY, STDIO, PAGE_IN = 10, 11, 18
BOTH_PLACES = 0b100001
# As in records.c.
CATCH_UP, STALL, UNSTALL, SPEND, REFUND, FINALIZE, STOP = (
    struct.pack("<HB", 1, happening) for happening in range(7)
)


def record(kind, body, nr=0, flags=0):
    whole = struct.pack("=IBBH2I", 1, flags, BOTH_PLACES, kind | nr << 5, 7, 2) + body
    return struct.pack("<H", len(whole)) + whole


def path(walked=b"", typed=b""):
    return struct.pack("=HHBBH", len(walked), len(typed), 0, bool(walked and typed), 0)


def call(nr, file_id=0, walked=b"", typed=b"", second=b"", text=b"", flags=0, tag=b"", ret=3):
    head = struct.pack("=QQQqQq6Q", len(text), 10, 20, ret, 9, 3, 3, 0o102, 0o644, 0, 0, 0)
    targets = struct.pack("=Qq", file_id, 0) + path(walked, typed)
    targets += struct.pack("=Qq", file_id, 8) + path(typed=second)
    return record(
        SUBMISSION if tag else CALL,
        head + targets + tag + walked + typed + second + text,
        nr,
        flags,
    )


def region(kind, file_id=5, flags=3):
    tags = b"\1\0n\0" + struct.pack("=q", -5) + b"\2\1x\0" + struct.pack("=d", 0.5) + b'\3\0s\0"\0'
    rest = b"name\0cat\0" + tags
    probe = struct.pack("=BBHIQQII", 1, kind, flags, 32 + len(rest), 10, 20, 1, 1) + rest
    return record(STDIO if kind == 5 else REGION, struct.pack("=QQ", len(probe), file_id) + probe)


def file(typed=b"", is_reminder=False):
    walked = b"f\xff\0real\0mnt\0"
    head = struct.pack("=5Q", 5, 0, 64, 0, 9) + path(walked) + path(typed=typed)
    return record(
        FILE, head + struct.pack("=IBBH16s", 1, 0, is_reminder, 0, b"ext4") + walked + typed
    )


def request(nr, opcode, **facts):
    """An io_uring submission, and its completion."""
    tag = struct.pack("=QQIIHHI", 64, 1, 0, 0, 0, 0, opcode)
    return call(nr, tag=tag, **facts), record(
        COMPLETION, tag + struct.pack("=QqQII", 30, 9, 5, 1, 0)
    )


def records():
    opened, arguments = file(b"/data/x/../f\0"), b"python3\0-m\0train\0"
    identity = path(b"data\0") + struct.pack("=II16s64s64s", 8, len(arguments), b"py", b"3", b"7")
    transfer = record(TRANSFER, struct.pack("=iiQQQQqq", 3, 9, 10, 20, 5, 9, 0, 4), nr=17)
    tally = struct.pack("=IIQQQIIIHBB8Q", 1, 1, 5, 10, 19, 1, 0, 0, 0, 1, 1, *[2] * 8)
    read, was_read = request(17, 22, file_id=5)
    return [
        opened + read + was_read + read + FINALIZE + was_read + read + STOP,
        file() + b"".join(request(257, 18, typed=b"/data/o\0")) + transfer,
        opened + record(FAULT, struct.pack("=QQQQq", 1, 10, 20, 5, 4096)) + region(5),
        opened + record(PAGE_IN, struct.pack("=qQQQqQ", 9, 10, 20, 5, 4096, 8192)),
        call(257, typed=b"/data/none\0", ret=-2) + region(5, file_id=0),
        record(IDENTITY, identity + b"data\0python3\0" + arguments) + region(1),
        opened + transfer + CATCH_UP + file(is_reminder=True) + transfer,
        STALL + transfer + region(1) + CATCH_UP + UNSTALL + CATCH_UP + opened + transfer,
        transfer + SPEND + opened + read + REFUND + transfer,
        opened + call(3, 5, flags=16) + call(326, 5) + call(257, 5, typed=b"../g\0"),
        call(82, walked=b"data\0", typed=b"a\0", second=b"/data/b\0") + call(57),
        call(88, typed=b"/data/l\0", text=b"to\n\0") + call(59, typed=b"/data/prog\0"),
        opened + call(80, 5, typed=b"/data/d\0", ret=0),
        opened + record(TALLY, tally, nr=17) + CATCH_UP,
        record(GAP, struct.pack("=QQQ", 10, 20, 2)),
        region(2) + region(3) + region(4),
        region(1, flags=0) * 2,
    ]


def python():
    """The actions and addresses are those of python.c."""

    def action(number, body=b""):
        return bytes([number, len(body)]) + body

    def damage(place, word):
        return action(0, struct.pack("=HQ", place, word))

    code = struct.pack("=Qi3H3BBxx", 5, 7, 1, 4, 2, 1, 4, 1, 1) + b"f\0\0\2\0\xef\2"
    part = struct.pack("=QQQIHH", 64, 1, 96, 9, 7, 2)
    part += struct.pack("=QQQiI", 0x10880, 5, 1, 0, 1) + struct.pack("=QQQiI", 0x10880, 6, 0, 2, 2)
    loop = b"".join(damage(0xB00 + previous, 0x10800) for previous in (8, 24, 48))
    read = action(1)
    stories = [
        read + action(4) + read,
        action(3, code) + action(2, part),
        loop + read,
        damage(0x610, 0) + read,
        action(5, bytes(range(200))) + read,
    ]
    return [bytes([version]) + story for version in (*range(6), 130, 131) for story in stories]


def stacks():
    """Stacks that point all over the code of library.c, and symbols."""
    library = (BUILD / "tests" / "fuzz" / "library.so").read_bytes()
    calls = [at + 5 for at in range(0x200, 0x600) if library[at] == 0xE8] or [0x400]
    words = [range(start, start + 256, 2) for start in range(0x200, 0x600, 256)]
    words += [(calls * 128)[:128], [calls[-1], 0x8010] * 64]
    symbols = [
        b"_ZZ4mainENKUlRKSsE_clES0_.isra.0",
        b"_ZN2io4loadIiEESt6vectorIT_SaIS2_EERKS2_",
        b"_ZNK12_GLOBAL__N_16ReaderltERKS0_",
        b"__grid_MOD_relax",
        b"grid_mp_relax_",
        b"_QMgridPrelax",
    ]
    return [struct.pack("=128H", *stack) + library for stack in words] + symbols


def ring():
    def write(target, data, which=0, offset=0):
        return struct.pack("<BBHH", target, which, offset, len(data)) + data

    def reading(how):
        return struct.pack("<BBHH", 4, how, 0, 0)

    def region(version=1):
        body = b"name\0cat\0\1\0key\0" + bytes(8)
        record = struct.pack("<BBHIQQII", version, 1, 0, 32 + len(body), 1, 2, 7, 1) + body
        return record + bytes(-len(record) % 8)

    def repeat(*patch):
        return struct.pack(f"<{1 + len(patch)}Q", 9 << 37 | 5 << 15 | (3 if patch else 2), *patch)

    def link(chunk):
        return struct.pack("<BBHI", 1, 0xFF, chunk, 8)

    def lane(chunk, offset, lost=0):
        return write(1, struct.pack("<QI4xQQ", chunk << 16 | offset, lost, 1, 2))

    one_thread = write(0, struct.pack("<I", 1))
    chain = write(3, region() + link(64)) + write(3, region() + link(65), 64)
    for how in range(3):
        yield one_thread + write(2, region()) + chain + lane(65, 0, 3) + reading(how)
        yield one_thread + write(3, region(0) + region()) + lane(0, 112) + reading(how)
        repeats = region() + repeat() + repeat(1 << 3 | 1 << 6, 8, 9)
        yield one_thread + write(3, repeats) + lane(0, len(repeats)) + reading(how)
        yield one_thread + write(3, link(0)) + lane(70, 0) + reading(how)
