"""The tables of options and layers, in step with the programs and the manual."""

import re

import pytest
from support.tracer import CTL, DAEMON, ROOT


def read_options():
    """Each row's texts, with its type and commands."""
    table = (ROOT / "lib/options/option_table.h").read_text()
    return [
        {
            "type": kind,
            "commands": re.findall(r"FOR_(\w+)", rest),
            **dict(re.findall(r"\.(\w+) = [\"']([^\"']*)", rest)),
        }
        for kind, rest in re.findall(r"^OPTION\(\w+, (\w+), (.*?)\)$", table, re.M | re.S)
    ]


OPTIONS = read_options()
LAYERS = dict(
    re.findall(
        r'^LAYER\(\w+, +(\w+), +"\w*", +(\w+)', (ROOT / "bpf/layer_table.h").read_text(), re.M
    )
)
PAGES = {
    "dftracer-ctl.1": {"RECORDING", "START", "STOP", "STATUS"},
    "dftracerd.8": {"RECORDING", "SERVE"},
}


def words(page):
    text = (ROOT / "docs/man" / page).read_text().replace("\\-", "-")
    return set(re.findall(r"[\w-]+", re.sub(r"\\f.", " ", text)))


def names(row):
    """As settings.md spells them."""
    spellings = [row.get("flag"), row.get("variable", "")[len("DFTRACER_") :], row.get("yaml")]
    return {name for name in (*spellings, "letter" in row and f"-{row['letter']}") if name}


def test_settings_md_has_each_option_of_a_recording_in_one_row_and_no_other():
    documented = []
    text = (ROOT / "docs/settings.md").read_text()
    for header, body in re.findall(r"^(\|.*YAML.*)\n\|-.*\n((?:\|.*\n)+)", text, re.M):
        columns = header.split("|").index(" YAML ") + 1
        for line in body.splitlines():
            documented.append(set(re.findall(r"`(.*?)`", "|".join(line.split("|")[:columns]))))
    rows = [row for row in OPTIONS if "yaml" in row or "RECORDING" in row["commands"]]
    assert rows
    for row in rows:
        assert sum(names(row) <= line for line in documented) == 1, row
    unused = {row["yaml"] for row in rows if row["type"] == "UNUSED"}
    in_effect = set().union(*(line for line in documented if not line & unused))
    assert in_effect == set().union(*map(names, rows)) - unused


@pytest.mark.parametrize("page", PAGES)
def test_a_man_page_has_each_flag_of_its_program_with_its_variable(page):
    rows = [row for row in OPTIONS if PAGES[page] & set(row["commands"])]
    expected = {row[key] for row in rows for key in ("flag", "variable") if key in row}
    assert "DFTRACER_LOG_FILE" in expected and not expected - words(page)


def test_no_two_options_share_a_name():
    for key in ("flag", "letter", "field", "variable", "yaml", "setting"):
        taken = [row[key] for row in OPTIONS if key in row]
        assert len(taken) == len(set(taken)) > 0, key


def test_help_and_the_manual_name_every_layer(tracer):
    for program in (CTL, DAEMON):
        listed = re.findall(r"^ {26}(\w+) +\w", tracer.call(program, "--help").stdout, re.M)
        assert listed == list(LAYERS)
    assert set(LAYERS) <= words("dftracer-ctl.1")
    assert set(LAYERS) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/settings.md").read_text()))


def recorded_layers(tracer, layers):
    result = tracer.run("touch", "data/f", flags=["-o", "out/t", "-d", "data", "--layers", layers])
    assert "warning" not in result.stderr
    return set(tracer.trace().start["args"]["layers"].split(","))


def test_naming_the_layers_that_are_on_anyway_changes_nothing(tracer):
    anyway = {name for name, when in LAYERS.items() if when.startswith("WITH_")}
    assert recorded_layers(tracer, ",".join(anyway)) == anyway


def test_every_layer_can_be_named_twice_and_in_capitals(tracer):
    assert recorded_layers(tracer, ",".join([*LAYERS, *map(str.upper, LAYERS)])) == set(LAYERS)


def test_a_named_layer_that_stays_off_is_said_to_be(tracer):
    flags = ["-o", "out/t", "--layers", "aio"]
    result = tracer.run("true", flags=flags, env={"DFTRACER_DISABLE_IO": "1"})
    assert "the aio layer is off" in result.stderr


def test_an_unknown_layer_is_refused_with_the_choices(tracer):
    result = tracer.run("true", flags=["--layers", "posix,nonesuch"], status=2)
    assert f'no layer "nonesuch"; choose among {", ".join(LAYERS)}' in result.stderr


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ([CTL, "status", "now"], 'status takes no "now"'),
        ([CTL, "doctor", "--json"], "unknown option --json"),
        ([CTL, "top", "1", "2"], "at most one id"),
        ([CTL, "stop", "--pid", "1", "--pid", "2"], "stop takes one of"),
        ([CTL, "stop", "--cgroup", "x"], "unknown option --cgroup"),
        ([DAEMON, "check", "now"], 'check takes no "now"'),
        ([DAEMON, "serve", "--ring-size"], "--ring-size needs a value"),
    ],
)
def test_a_command_takes_only_its_own_flags_and_operands(tracer, command, said):
    assert said in tracer.call(*command, status=2).stderr
