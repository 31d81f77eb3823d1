"""The man pages, the sample configuration and the completion, in step with the programs."""

import os
import re
import subprocess

import pytest
from support.tracer import BIN, CTL, ROOT, Service, Tracer, clean_environment

PAGES = {"dftracerd": "dftracerd.8", "dftracer-ctl": "dftracer-ctl.1"}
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


def usage(program):
    return subprocess.check_output([BIN / program, "--help"], text=True)


def commands(program):
    return set(re.findall(r"^  ([a-z]+)  +\w", usage(program), re.MULTILINE))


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
