"""Compares our offsets and line decoder with the interpreter's own, and counts the lines."""

import ctypes
import dis
import os
import random
import sys
import types
import warnings
from pathlib import Path

helper = ctypes.PyDLL(sys.argv[1])
helper.check_layout.restype = ctypes.c_char_p
assert helper.check_layout() == b"", helper.check_layout()


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def ranges(code):
    if hasattr(code, "co_lines"):
        return code.co_lines()
    starts = list(dis.findlinestarts(code))
    ends = [start for start, _ in starts[1:]] + [len(code.co_code)]
    return [(start, end, line) for (start, line), end in zip(starts, ends)]


def check(code, generator):
    table = code.co_linetable if hasattr(code, "co_lines") else code.co_lnotab
    cut = generator.randrange(len(table) + 1)
    compared, latest = 0, code.co_firstlineno
    for start, end, line in ranges(code):
        latest = latest if line is None else line
        for offset in {start, end - 2} if start < end else ():
            ours = helper.line_at(table, len(table), True, code.co_firstlineno, offset)
            # With no line, 3.10 may have taken some of the next line's step already.
            assert ours == latest or (line is None and sys.version_info < (3, 11)), (code, offset)
            assert helper.line_at(table, cut, False, code.co_firstlineno, offset) in (0, ours)
            compared += 1
    return compared


def stretched(source, generator):
    """With long jumps between lines, which take several entries or bytes."""
    gaps = ["\n"] * 30 + ["\n" * 127, "\n" * 300, "\n" * 5000]
    return "".join(
        line + ("\n" if line.endswith("\\") else generator.choice(gaps))
        for line in source.split("\n")
    )


warnings.simplefilter("ignore")
generator = random.Random(15)
total = 0
for path in generator.sample(sorted(Path(os.__file__).parent.glob("*.py")), int(sys.argv[2])):
    source = path.read_text("utf-8")
    for text in source, stretched(source, generator):
        total += sum(check(code, generator) for code in code_objects(compile(text, path, "exec")))
print(total)
