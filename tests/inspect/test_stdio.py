"""Every stdio function has its operation and its bytes, whoever recorded it."""

import re

from pfw import Process, digest
from support.tracer import ROOT

FILE = digest("/data/a")
# The helpers of lib/stdio/wrappers.c that give an event `bytes`, and those that do not.
SIZED = {"items", "line", "moved", "string", "character"}
UNSIZED = {"opened", "adopted", "closed", "scanned", "sought", "status", "buffered"}


def traced_functions():
    """The event names of lib/stdio/functions.h, each with the helper that describes it."""
    text = (ROOT / "lib/stdio/functions.h").read_text()
    rows = re.findall(r"^([A-Z_]+)\((\w+)(.*)", text, re.MULTILINE)
    implied = {"OPENER": "opened", "REOPENER": "opened", "VOID_ROW": "status"}
    return {
        name: implied.get(macro) or re.search(r"(\w+)\(&call", rest)[1]
        for macro, name, rest in rows
    }


def operation_of(name, helper):
    if helper in SIZED or helper == "scanned":
        return "write" if re.search("write|put|print", name) else "read"
    return {"fflush": "sync", "setvbuf": "other"}.get(name, "metadata")


def foreign(process):
    """DFTracer's `start` has no format."""
    del process.records[2]["args"]["format"]
    return process


def test_every_traced_function_has_its_operation_and_its_bytes(tmp_path, sql, summary):
    functions = traced_functions()
    assert set(functions.values()) == SIZED | UNSIZED
    process, total = Process(), 0
    process.note("FH", "/data/a", FILE)
    for number, (name, helper) in enumerate(functions.items()):
        # Each function has a bit of its own in the total.
        size = {"bytes": 1 << number} if helper in SIZED else {}
        process.add(name, "STDIO", number, 1, fhash=FILE, ret=1, **size)
        total += size.get("bytes", 0)
    found = summary(process.save(tmp_path))
    assert [(row["calls"], row["bytes"]) for row in found["layers"]] == [(len(functions), total)]
    assert dict(sql("SELECT name, op FROM names WHERE stdio", tmp_path)) == {
        name: operation_of(name, helper) for name, helper in functions.items()
    }


# What DFTracer records of a call, and the bytes that it moved.
OF_DFTRACER = {
    "fread": ({"ret": 5, "size": 8, "count": 9}, 40),
    "__fread_unlocked_chk": ({"ret": 2, "size": 3, "count": 2}, 6),
    "fgets": ({"ret_len": 7, "num": 10}, 7),
    "fgetc": ({"ret": 65}, 1),
    "getchar_unlocked": ({"ret": -1}, 0),
    "getw": ({"ret": 123456}, 4),
    "getline": ({"ret": 12}, 12),
    "fputs": ({"ret": 1, "str_len": 6}, 6),
    "puts": ({"ret": 1, "str_len": 2}, 3),
    "putchar": ({"ret": 10}, 1),
    "putw": ({"ret": 0}, 4),
    "vfprintf": ({"ret": 3}, 3),
    "fscanf": ({"ret": 2}, None),
    "ungetc": ({"ret": 65}, None),
}


def test_the_bytes_of_dftracers_stdio_calls_whole_and_summed(tmp_path, sql):
    process = foreign(Process())
    for name, (args, _) in OF_DFTRACER.items():
        process.add(name, "STDIO", 0, 1, **args)
        process.add(name, "STDIO", 0, 1, dft_cnt=3, **args).records[-1]["ph"] = 3
    found = sql(
        "SELECT name, list(size ORDER BY calls) FROM events GROUP BY 1", process.save(tmp_path)
    )
    assert dict(found) == {
        name: [size, size and 3 * size] for name, (_, size) in OF_DFTRACER.items()
    }
