"""Runs the C unit tests, and checks our encoders against Python's on seeded random input."""

import json
import os
import random
import runpy
import subprocess
import unicodedata

import pytest
from support.tracer import BUILD, ROOT
from support.traces import decode_name

UNITS = BUILD / "tests" / "unit"
ENV = {"ASAN_OPTIONS": "detect_leaks=0"}


@pytest.mark.parametrize("name", ["numbers", "app_names", "number_map"])
def test_c_unit(name):
    result = subprocess.run([UNITS / name], capture_output=True, text=True, env=ENV)
    assert (result.returncode, result.stderr) == (0, "")


def convert(mode, inputs):
    joined = b"".join(text + b"\0" for text in inputs)
    result = subprocess.run(
        [UNITS / "convert", mode], input=joined, capture_output=True, env=ENV, check=True
    )
    outputs = [json.loads(line.decode()) for line in result.stdout.splitlines()]
    assert len(outputs) == len(inputs)
    return zip(inputs, outputs)


def random_texts(pieces, seed):
    generator = random.Random(seed)
    return [b"".join(generator.choices(pieces, k=generator.randrange(12))) for _ in range(20000)]


BYTES = [bytes([byte]) for byte in range(1, 256)]
EDGES = [
    chr(code).encode("utf-8", "surrogatepass")
    for code in (0x80, 0x9B, 0x7FF, 0x800, 0xD7FF, 0xD800)
]
EDGES += [chr(code).encode() for code in (0xE000, 0xFFFD, 0xFFFF, 0x10000, 0x10FFFF)]
EDGES += [
    b"\xc0\x80",
    b"\xe0\x9f\xbf",
    b"\xf0\x8f\xbf\xbf",
    b"\xf4\x90\x80\x80",
    b"ff",
    b"\\",
    b'"',
]


def test_any_name_is_valid_json_and_can_be_recovered():
    for raw, text in convert("name", random_texts(BYTES + EDGES * 20, seed=1)):
        assert os.fsencode(decode_name(text)) == raw
        if "\ufffd" not in raw.decode(errors="replace"):
            assert text == raw.decode()


def test_one_odd_byte_is_escaped_wherever_it_lies_in_a_long_name():
    names = [b"a" * at + byte + b"z" * (24 - at) for byte in BYTES for at in range(25)]
    for raw, text in convert("name", names):
        assert os.fsencode(decode_name(text)) == raw


def test_nothing_printable_can_drive_a_terminal():
    for raw, text in convert("printable", random_texts(BYTES + EDGES * 20, seed=2)):
        assert not any(unicodedata.category(letter) == "Cc" for letter in text)
        if raw.isascii() and raw.decode().isprintable():
            assert text == raw.decode()


def test_marks_that_reorder_or_hide_text_are_shown_and_letters_stay():
    letters = [chr(code) for code in (*range(1, 0xD800), *range(0xE000, 0x20000), 0xE0041)]
    converted = convert("printable", [letter.encode() for letter in letters])
    shown = {raw.decode(): decode_name(text) for raw, text in converted}
    escaped = {letter for letter in letters if shown[letter] != letter}
    assert shown["\u202e"] == r"\xe2\x80\xae"
    printable = runpy.run_path(str(ROOT / "cli/dftracer_inspect/units.py"))["printable"]
    assert escaped == {letter for letter in letters if printable(letter) != letter}
    reordering = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI", "B"}
    assert escaped >= {each for each in letters if unicodedata.bidirectional(each) in reordering}
    assert escaped >= set("\u061c\u200b\u200e\u200f\u2028\ufeff\U000e0041")
    assert not any(letter.isprintable() for letter in escaped)


def test_paths_normalise_as_pythons_do():
    for raw, text in convert("path", random_texts([b"/", b"/", b".", b"..", b"a", b"b c"], seed=3)):
        assert text == "/" + os.path.normpath(os.path.join("/base/folder", raw.decode())).lstrip(
            "/"
        )


def judge_rules(rules):
    joined = b"".join(rule.encode() + b"\0" for rule in rules)
    result = subprocess.run(
        [UNITS / "rules"], input=joined, capture_output=True, env={}, check=True
    )
    return result.stdout.decode().split()


def random_rule(generator, depth=0):
    """A rule, and the same as a Python expression."""
    number, name = generator.choice([0, 1, 3, 4.5, 8]), generator.choice(["read", "open"])
    sign = generator.choice(["<", "<=", "==", "!=", ">", ">="])
    choice = generator.randrange(8 if depth < 3 else 5)
    if choice < 5:
        return [
            (f"dur{sign} {number}", f"dur {sign} {number}"),
            (f"rank {sign} {number}", f"2 {sign} {number}"),
            (f"name == '{name}'", f"name == '{name}'"),
            ('NAME like "*read"', "name.endswith('read')"),
            (f"name IN {{pread, '{name}'}}", f"name in ('pread', '{name}')"),
        ][choice]
    (a, python_a), (b, python_b) = (random_rule(generator, depth + 1) for _ in range(2))
    return [
        (f"NOT ({a})", f"not ({python_a})"),
        (f"({a}) AND ({b})", f"({python_a}) and ({python_b})"),
        (f"({a}) or ({b})", f"({python_a}) or ({python_b})"),
    ][choice - 5]


def test_rules_hold_where_python_says():
    generator = random.Random(4)
    pairs = [random_rule(generator) for _ in range(2000)]
    # DFTracer's precedence.
    pairs.append(("dur < 5 AND dur == 1 OR dur > 3", "dur < 5 and (dur == 1 or dur > 3)"))
    pairs.append(("NOT dur < 5 AND cat == posix", "dur >= 5"))
    calls = [{"name": name, "dur": dur} for name in ("read", "pread", "open") for dur in range(10)]
    codes = [compile(python, "", "eval") for _, python in pairs]
    expected = ["".join(str(int(eval(code, {}, call))) for call in calls) for code in codes]
    assert judge_rules(rule for rule, _ in pairs) == expected


def test_a_rule_on_a_tag_is_decided_only_where_the_tag_does_not_matter():
    generator, rules, expected = random.Random(6), [], []
    tags = [
        "tags.step == 1",
        "tags.a b IN {x, 'y'}",
        "tags.f LIKE '*.h5'",
        "tags.n>=2",
        "dur < 1ms",
    ]
    calls = [{"name": name, "dur": dur} for name in ("read", "pread", "open") for dur in range(10)]
    for _ in range(300):
        rule, python = generator.choice(tags), "tag"
        for _ in range(generator.randrange(4)):
            other, python_other = random_rule(generator, 2)
            joint, sign = generator.choice(["and", "or"]), generator.choice(["", "not"])
            rule = f"{sign} (({rule}) {joint} ({other}))"
            python = f"{sign} (({python}) {joint} ({python_other}))"
        code = compile(python.strip(), "", "eval")
        rules.append(rule)
        outcomes = (sum(eval(code, {"tag": tag}, call) for tag in (0, 1)) for call in calls)
        expected.append("".join("0?1"[outcome] for outcome in outcomes))
    assert judge_rules(rules) == expected


def test_the_forms_that_dftracer_takes():
    only_read, none, undecided = "1" * 10 + "0" * 20, "0" * 30, "?" * 30
    forms = {
        "app == my app OR name == read": only_read,
        "app != a(1) AND name == read": only_read,
        "app == it's OR (name == read)": only_read,
        "name IN {read,}": only_read,
        "name IN {a b, read}": only_read,
        "name IN {}": none,
        "name == read AND tags.step == 1": "?" * 10 + "0" * 20,
        "dur < 1" + " OR dur < 1" * 99: undecided,
    }
    assert dict(zip(forms, judge_rules(forms), strict=True)) == forms


def test_a_broken_rule_is_an_error():
    broken = ["dur", "dur < x", "size > 1", "name == 'a", "(dur < 1", "dur < 1 dur", "dur LIKE 1"]
    broken += ["name IN {a", "NOT " * 99 + "dur < 1", "dur < nan", "tags == 1", "tags.a"]
    assert set(judge_rules(broken)) == {"error"}
    words = [*b"dur name tags.a NOT AND OR IN LIKE ( ) { } , ' < == 1 a".split()]
    noise = [text.decode() or " " for text in random_texts([*words, *[b" "] * 8], seed=5)]
    assert len(judge_rules(noise)) == len(noise)
