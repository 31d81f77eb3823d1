"""The man pages, the sample configuration and the completion, in step with the programs."""

import functools
import os
import re
import shlex
import subprocess

import pytest
from support.tracer import BIN, CTL, ROOT, Service, Tracer, clean_environment

PAGES = {"dftracerd": "dftracerd.8", "dftracer-ctl": "dftracer-ctl.1"}
INSPECT = "dftracer-inspect"
FLAG = r"(?<![\w-])--[a-z][a-z-]*"
UNLISTED = {"--help", "--version"}


def manual(page):
    result = subprocess.run(
        ["man", "--warnings=w", "--local-file", ROOT / "docs/man" / page],
        env={"PATH": os.defpath, "MANWIDTH": "80", "LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def section(text, title):
    return re.search(rf"^{title}\n(.*?)^\S", text, re.MULTILINE | re.DOTALL)[1]


@functools.cache
def usage(program, *command):
    env = {**os.environ, "COLUMNS": "1000"}
    return subprocess.check_output([BIN / program, *command, "--help"], env=env, text=True)


def commands(program):
    listed = r"^    ([a-z-]+)\s" if program == INSPECT else r"^  ([a-z]+)  +\w"
    return set(re.findall(listed, usage(program), re.MULTILINE))


def flags_of(program, command):
    """Those that the command's own help describes."""
    described = re.findall(r"^ {2,6}(?:-\w(?: \S+)?, )?(--[a-z-]+)", usage(program, command), re.M)
    return set(described) | {"--help"}


def complete(*words, folder=None, socket="/nonexistent"):
    """What bash offers for the last word."""
    script = """
        source /usr/share/bash-completion/bash_completion
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*" COMP_POINT=${#COMP_LINE}
        _dftracer "$1" "${COMP_WORDS[-1]#=}" "${COMP_WORDS[-2]}"
        printf '%s\n' "${COMPREPLY[@]}"
    """
    command = ["bash", "-c", script, ROOT / "packaging/completions/dftracer.bash", *words]
    env = clean_environment(socket, PATH=f"{BIN}:{os.defpath}")
    offered = subprocess.check_output(command, cwd=folder, env=env, text=True)
    return set(offered.splitlines()) - {""}


@pytest.mark.parametrize("program", PAGES)
def test_a_man_page_has_the_commands_flags_and_variables_of_the_help(program):
    page, text = manual(PAGES[program]), usage(program)
    described = set(re.findall(r"^ {7}([a-z]+)(?: |$)", section(page, "COMMANDS"), re.MULTILINE))
    assert described >= commands(program)
    assert set(re.findall(rf"{program} (\w+)", section(page, "SYNOPSIS"))) == commands(program)
    flags = set(re.findall(FLAG, page[: page.index("\nEXAMPLES")]))
    assert flags == set(re.findall(FLAG, text)) | UNLISTED
    assert set(re.findall(r"DFTRACER_\w+", page)) >= set(re.findall(r"DFTRACER_\w+", text))


def test_inspects_page_has_every_command_and_says_which_take_each_flag():
    page = manual(f"{INSPECT}.1")
    assert set(re.findall(rf"{INSPECT} (\S+)", section(page, "SYNOPSIS"))) == commands(INSPECT)
    assert set(re.findall(r"^ {7}(\S+)", section(page, "COMMANDS"), re.M)) == commands(INSPECT)
    described = {command: {"--help"} for command in commands(INSPECT)}
    for entry in section(page, "OPTIONS").strip().split("\n\n")[1:-1]:
        for command in " ".join(entry.split()).rpartition("For ")[2].rstrip(".").split(", "):
            described[command].add(re.search(FLAG, entry)[0])
    assert described == {command: flags_of(INSPECT, command) for command in commands(INSPECT)}


@pytest.mark.parametrize("program", [*PAGES, INSPECT])
def test_each_command_has_its_own_help_and_completion(program):
    assert len(commands(program)) >= 3
    for command in commands(program):
        text, flags = usage(program, command), flags_of(program, command)
        assert text.lower().startswith(f"usage: {program} {command}")
        assert complete(program, command, "--") == flags
        examples = text.partition("\nExamples:\n")[2].splitlines()
        assert examples, command
        for example in examples:
            words = shlex.split(example.partition(f"{program} {command}")[2].partition(" -- ")[0])
            assert f"{program} {command}" in example
            assert {word for word in words if word.startswith("--")} <= flags


def test_completion_offers_inspects_commands_paths_and_choices(tmp_path):
    (tmp_path / "traces").mkdir()
    for words, expected in (
        (("",), commands(INSPECT) | {"--help"}),
        (("why", "tr"), {"traces"}),
        (("diff", "traces", ""), {"traces"}),
        (("report", "-o", "tr"), {"traces"}),
        (("export", "--folded", ""), {"running", "waiting", "bytes"}),
        (("summary", "--top", ""), set()),
        (("jobs", "--user", "roo"), {"root"}),
    ):
        assert complete(INSPECT, *words, folder=tmp_path) == expected, words


def test_the_configuration_page_has_every_key():
    keys = re.findall(r'^    \{"([a-z_.]+)",', (ROOT / "daemon/control/config.c").read_text(), re.M)
    page = (ROOT / "docs/man/dftracerd.yaml.5").read_text()
    assert re.findall(r"^\.TP\n\.B (\S+)", page, re.MULTILINE) == keys


def test_the_service_accepts_the_sample_and_the_pages_example():
    sample = (ROOT / "packaging/dftracerd.yaml").read_text()
    uncommented = re.sub(r"^#(?=\w|  )", "", sample, flags=re.MULTILINE)
    example = section(manual("dftracerd.yaml.5"), "EXAMPLES").split("\n\n")[1]
    for config, logged in ((sample, "32768 KiB"), (uncommented, "rings 2 x"), (example, "ready")):
        with Service(config=config) as service:
            assert logged in service.log()


@pytest.mark.parametrize("program", PAGES)
def test_completion_offers_the_commands_and_flags_of_the_help(program):
    assert complete(program, "") == commands(program) | UNLISTED
    offered = {command: complete(program, command, "--") for command in commands(program)}
    assert set().union(*offered.values()) == set(re.findall(FLAG, usage(program))) | {"--help"}


def test_completion_offers_paths_and_commands(tmp_path):
    (tmp_path / "data set").mkdir()
    (tmp_path / "data.txt").touch()
    for words, expected in (
        (("run", "-d", "da"), {"data set"}),
        (("start", "--data-dir", "=", "da"), {"data set"}),
        (("run", "-o", "da"), {"data set", "data.txt"}),
        (("run", "--duration", ""), set()),
        (("run", "--layers", "faults,st"), {"faults,stacks", "faults,stdio"}),
        (("run", "-o", "out", "--", "sha256s"), {"sha256sum"}),
        (("run", "--output", "=", "out", "sha256s"), {"sha256sum"}),
        (("why", "--json", "--", "sha256s"), {"sha256sum"}),
        (("start", "--cgroup", "/sys/fs/cgr"), {"/sys/fs/cgroup"}),
    ):
        assert complete("dftracer-ctl", *words, folder=tmp_path) == expected, words


def test_completion_offers_pids_and_recordings(tmp_path):
    with Service() as service, Tracer(tmp_path, service.socket) as tracer:
        pid = str(tracer.spawn("cat").pid)
        assert pid in complete("dftracerd", "attach", "") & complete(CTL, "start", "--pid", pid)
        assert complete(CTL, "stop", "") == set()
        recording = tracer.start(pid)
        assert complete(CTL, "top", "", socket=service.socket) == {recording}
