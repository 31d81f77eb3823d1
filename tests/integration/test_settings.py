"""Flags, DFTRACER_* variables and the YAML file, as people type them; and bad input."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest
from support.tracer import BUILD, CTL, DAEMON
from support.traces import load_traces

TOUCH = ["touch", "a/f", "b/f", "c/f"]
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def outcome(tracer, flags=(), yaml=None, **env):
    """The trace's path with its pid left out, and the folders that were recorded."""
    for name in "abc":
        (tracer.folder / name).mkdir(exist_ok=True)
    if yaml is not None:
        (tracer.folder / "settings.yaml").write_bytes(
            yaml if isinstance(yaml, bytes) else yaml.encode()
        )
        env["DFTRACER_CONFIGURATION"] = "settings.yaml"
    tracer.run(*TOUCH, flags=flags, env={"HOME": str(tracer.folder), **env})
    (trace,) = load_traces(tracer.folder)
    name = str(trace.path.relative_to(tracer.folder)).replace(f"-touch-{trace.pid}", "*")
    return name, "".join(sorted({Path(event["path"]).parent.name for event in trace.file_events}))


YAML = "enable: true\ntracer:\n  log_file: y/t\n  data_dirs: a\n  compression: false\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("trace*.pfw.gz", "abc")),
        ({"yaml": YAML}, ("y/t*.pfw", "a")),
        (
            {
                "yaml": YAML,
                "DFTRACER_LOG_FILE": "e/t",
                "DFTRACER_DATA_DIR": "b",
                "DFTRACER_TRACE_COMPRESSION": "1",
            },
            ("e/t*.pfw.gz", "b"),
        ),
        (
            {
                "flags": ["-o", "f/g/t", "-d", "c", "--no-compress"],
                "yaml": YAML,
                "DFTRACER_LOG_FILE": "e/t",
            }
            | {"DFTRACER_DATA_DIR": "b", "DFTRACER_TRACE_COMPRESSION": "1"},
            ("f/g/t*.pfw", "c"),
        ),
        ({"flags": ["--output=t.pfw", "--data-dir=a", "-d", "c/"]}, ("t*.pfw", "ac")),
        ({"flags": ["-o", "t.pfw"], "DFTRACER_TRACE_COMPRESSION": "Yes"}, ("t*.pfw.gz", "abc")),
        ({"flags": ["-o", "t.pfw.gz", "-d", "a:b"]}, ("t*.pfw.gz", "ab")),
        ({"flags": ["-o", "new/"]}, ("new/trace*.pfw.gz", "abc")),
        ({"flags": ["-o", "."]}, ("trace*.pfw.gz", "abc")),
        (
            {"DFTRACER_LOG_FILE": "~/h/t\r", "DFTRACER_DATA_DIR": ":~/a/:: ./c/../b//:\r"},
            ("h/t*.pfw.gz", "ab"),
        ),
        ({"DFTRACER_LOG_FILE": "", "DFTRACER_DATA_DIR": ":", "yaml": YAML}, ("y/t*.pfw", "a")),
        ({"DFTRACER_TRACE_COMPRESSION": " OFF\r", "DFTRACER_ENABLE": "0"}, ("trace*.pfw", "abc")),
        ({"yaml": YAML.replace("\n", "\r\n\r\n").replace("false", "No")}, ("y/t*.pfw", "a")),
        ({"yaml": YAML.encode("utf-8-sig")}, ("y/t*.pfw", "a")),
        ({"yaml": YAML.encode("utf-16")}, ("y/t*.pfw", "a")),
        (
            {"yaml": YAML.replace("tracer", "Profiler").replace("log_file", "LOG_FILE")},
            ("y/t*.pfw", "a"),
        ),
        ({"yaml": "tracer:\n  data_dirs: [~/a/, '', c]\n  log_file:\n"}, ("trace*.pfw.gz", "ac")),
        ({"yaml": YAML + "profiler:\n  log_file: old/t\n"}, ("y/t*.pfw", "a")),
        ({"yaml": "# nothing\n"}, ("trace*.pfw.gz", "abc")),
    ],
)
def test_output_and_data_dirs(tracer, settings, expected):
    assert outcome(tracer, **settings) == expected


def test_a_data_dir_as_the_shell_spells_it(tracer):
    (tracer.folder / "here").symlink_to(".")
    here = f"{tracer.folder}/here"
    tracer.run("sh", "-c", 'test -e "$PWD/data/none"; true', env={"PWD": here})
    assert [event["path"] for event in tracer.trace().file_events] == [f"{here}/data/none"]


def test_a_data_dir_that_the_job_makes(tracer):
    tracer.run("mkdir", "-p", "made/later", flags=["-o", "out/t", "-d", "made/later"])
    assert [event["path"] for event in tracer.trace().named("mkdir")] == [
        f"{tracer.folder}/made/later"
    ]


def test_the_default_leaves_out_system_and_interpreter_files_and_all_does_not(tracer):
    (tracer.folder / "module.py").write_text("")
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as shared:
        files = ["data/f", shared.name, "/etc/passwd", "/proc/self/status", "/dev/null"]
        (tracer.data / "f").write_text("x")
        script = f"import json, module\nfor name in {files}: open(name).read()"

        def files_read(*flags):
            shutil.rmtree(tracer.out, ignore_errors=True)
            tracer.run(sys.executable, "-c", script, flags=["-o", "out/t", *flags])
            return {event["path"] for event in tracer.trace().named("read")}

        assert files_read() == {f"{tracer.data}/f", shared.name}
        everything = files_read("-d", "ALL")
    assert {
        "/etc/passwd",
        "/proc/self/status",
        shared.name,
    } < everything and "/dev/null" not in everything
    assert any(path.endswith(".pyc") for path in everything)


def test_the_default_tells_programs_from_data_by_whole_names(tracer):
    data = ["train.so.csv", "lib/python_results/a", "site-packages2/a", "a.python"]
    programs = ["x.so.1.2", "lib/python3.13t/a", "lib/python311.zip", "site-packages/a/b"]
    tracer.run("stat", *data, *programs, flags=["-o", "out/t"], status=1)
    assert [event["path"] for event in tracer.trace().file_events] == [
        f"{tracer.folder}/{name}" for name in data
    ]


@pytest.mark.parametrize(
    ("unit", "per_second"), [("ns", 10**9), ("US", 10**6), ("Ms", 1000), ("SEC", 1)]
)
def test_time_metric(tracer, unit, per_second):
    before = time.time()
    tracer.run("touch", "data/a", env={"DFTRACER_TIME_METRIC": unit})
    trace = tracer.trace()
    assert trace.metadata()["time_metric"] == unit.upper()
    assert all(before - 1 <= event["ts"] / per_second <= time.time() + 1 for event in trace.events)


def test_tids_affinity_and_metadata(tracer):
    env = {
        "DFTRACER_DISABLE_TIDS": "true",
        "DFTRACER_SET_CORE_AFFINITY": "1",
        "DFTRACER_INC_METADATA": "0",
    }
    tracer.run("sh", "-c", "echo > data/a; sleep 0.2", env=env)
    trace = tracer.trace()
    assert {record["tid"] for record in trace.records} == {0}
    assert trace.metadata("PR") == {"core_affinity": sorted(os.sched_getaffinity(0))}
    assert trace.named("write")[0]["args"]["ret"] == 1


@pytest.mark.parametrize("variable", ["DFTRACER_DISABLE_IO", "DFTRACER_DISABLE_POSIX"])
def test_io_can_be_turned_off(tracer, variable):
    assert "warning" not in tracer.run("touch", "data/a", env={variable: "1"}).stderr
    assert tracer.traces() == []


def test_what_is_ignored_gets_a_warning(tracer):
    (tracer.folder / "s.yaml").write_text("gotcha:\n  priority: 1\ntracer:\n  log_flie: x\n")
    env = {"DFTRACER_CONFIGURATION": "s.yaml", "DFTRACER_AGGREGATE": "1s"}
    env["DFTRACER_AGGREGATION_FILE"] = "rules.yaml"
    warnings = tracer.run("touch", "data/a", flags=["-q"], env=env).stderr.splitlines()
    assert len(warnings) == 2
    assert (
        "s.yaml line 4: tracer.log_flie is not a setting" in warnings[0]
        and "the rules in rules.yaml are not used" in warnings[1]
    )


SELECTIVE = {"ENABLE_AGGREGATION": "1", "AGGREGATION_TYPE": "SELECTIVE", "AGGREGATION_FILE": "f"}
CONFIGURED = {"CONFIGURATION": "f"}
COPY = ("dd", "if=data/in", "of=data/out", "status=none")
ALL_WHOLE = {"read", "write"}


def copy_preloaded(tracer, variables, text, command=COPY):
    """As with DFTracer. Returns what was said."""
    (tracer.folder / "f").write_text(text)
    (tracer.data / "in").write_text("abc")
    variables = {"ENABLE": "1", "LOG_FILE": "out/t", "DATA_DIR": "data", **variables}
    env = {f"DFTRACER_{key}": value for key, value in variables.items()}
    env["LD_PRELOAD"] = str(BUILD / "lib/libdftracer_preload.so")
    return tracer.call(*command, env=env).stderr


def kept_whole(trace):
    assert {line["name"] for line in trace.events + trace.sums} >= ALL_WHOLE
    return {event["name"] for event in trace.named(*ALL_WHOLE)}


@pytest.mark.parametrize(
    ("rules", "whole", "words"),
    [
        ("inclusion: [dur < 1e9]\nexclusion: [tags.step == 1]", ALL_WHOLE, "have no tags"),
        ("exclusion: [name == read AND tags.step == 1]", {"read"}, "have no tags"),
        ("inclusion: [NOT tags.step == 1, name == read]", {"write"}, "have no tags"),
        ("inclusion: [dur < 1000s]", ALL_WHOLE, "has a suffix"),
        (f"exclusion: ['name IN {{{'open, ' * 200}}}']", ALL_WHOLE, "too long"),
        (f"inclusion: [{'dur < 1e9, ' * 65}]", ALL_WHOLE, "more than 64 rules"),
    ],
    ids=["tag", "tag and name", "not tag", "suffix", "long", "many"],
)
@pytest.mark.parametrize("preloaded", [True, False])
def test_a_rule_that_cannot_be_evaluated_keeps_calls_whole(tracer, preloaded, rules, whole, words):
    if preloaded:
        said = copy_preloaded(tracer, SELECTIVE, rules)
    else:
        (tracer.folder / "f").write_text(rules)
        (tracer.data / "in").write_text("abc")
        env = {f"DFTRACER_{key}": value for key, value in SELECTIVE.items()}
        said = tracer.run(*COPY, flags=["-qoout/t", "-ddata"], env=env).stderr
    (line,) = said.splitlines()
    assert "f line " in line and words in line and kept_whole(tracer.trace()) == whole


@pytest.mark.parametrize(
    ("variables", "text", "words"),
    [
        (SELECTIVE, "inclusion: [size > 1]", "needs cat, name"),
        (SELECTIVE, "exclusion: [everything]", "are kept whole"),
        (SELECTIVE, "inclusion: [dur < 1e9]\nexclusions: [dur > 1]", "(no call is summed)"),
        (SELECTIVE | {"AGGREGATION_FILE": "absent"}, "", "absent: No such file"),
        (SELECTIVE | {"AGGREGATION_TYPE": "some"}, "", "FULL or SELECTIVE"),
        (SELECTIVE | {"TRACE_INTERVAL_MS": "1s"}, "", "TRACE_INTERVAL_MS"),
        ({"ENABLE_AGGREGATION": "2"}, "", "ENABLE_AGGREGATION"),
        ({"TIME_METRIC": "hours", "DISABLE_IO": "never"}, "", "(it is ignored). DFTRACER_TIME_"),
        ({"DATA_DIR": "data:~someone/data"}, "", "cannot expand"),
        ({"DATA_DIR": ":".join(map(str, range(300)))}, "", "all files are recorded"),
        ({"LOG_FILE": "out/x" + "\u00e9" * 90}, "", "(it is cut)"),
        ({"LAYERS": "nvtx"}, "", 'no layer "nvtx"'),
        (CONFIGURED, "features: {io: {enable: true, enable: false}}", "the first is used"),
        (CONFIGURED | {"ENABLE": "2"}, "enable: true", "DFTRACER_ENABLE"),
        (CONFIGURED, "features: {papi: {enable: true}}", "is not a setting"),
    ],
)
def test_a_mistake_does_not_cost_a_program_its_trace(tracer, variables, text, words):
    (line,) = copy_preloaded(tracer, variables, text).splitlines()
    trace = tracer.trace()
    assert words in line and kept_whole(trace) == ALL_WHOLE
    assert trace.metadata()["time_metric"] == "US" and trace.path.name.isprintable()


def test_a_program_is_told_of_a_data_dir_that_is_only_the_start_of_a_name(tracer):
    def said(**variables):
        command = ("bash", "-c", "echo > data/out")  # dd closes its stderr before we could speak
        return copy_preloaded(tracer, variables, "", command).splitlines()

    _, last = said(DATA_DIR="data/o", TIME_METRIC="hours")
    assert f"the data dir {tracer.data}/o does not exist" in last
    (tracer.folder / "unused").mkdir()
    assert said(DATA_DIR="unused:absent") == []
    (tracer.data / "out").unlink()
    assert said(DATA_DIR="data/out") == []
    assert len(tracer.trace().named("write")) == 1


def refusal(result, tracer):
    (line,) = result.stderr.splitlines()
    assert "; " in line, "a cause and a cure"
    assert result.stdout == "" and not (tracer.folder / "started").exists()
    return line


BAD_YAML = {
    "syntax": "tracer:\n\tlog_file: x\n",
    "value": "enable: true\ntracer:\n  compression: maybe\n",
    "twice": "enable: true\nEnable: false\n",
    "list": "tracer:\n  log_file: [a, b]\n",
    "text": "just words\n",
    "binary": "\0\1\2",
    "loop": "a: &a [*a]\n",
    "deep": "a: " + "[" * 200000,
    "huge": "#" * 300000,
}


@pytest.mark.parametrize(
    ("flags", "env", "status", "words"),
    [
        (["--frobnicate"], {}, 2, "unknown option --frobnicate"),
        (["-qx"], {}, 2, "unknown option -x"),
        (["--duration", "soon"], {}, 2, '"soon" is no time'),
        (["-d", ""], {}, 2, "empty value"),
        (["-d", "~someone/data"], {}, 2, "cannot expand ~someone/data"),
        (["-d", "x" * 5000], {}, 2, "over 4095 bytes"),
        (["-o", "x" * 200], {}, 2, "over 160 bytes"),
        ([f"-d{n}" for n in range(257)], {}, 2, "more than 256 data dirs"),
        (["-o", "/proc/nowhere/t"], {}, 1, "cannot write traces in /proc/nowhere"),
        (["-o", "/proc/t"], {}, 1, "cannot write traces in /proc"),
        (["-o", "syntax/t"], {}, 1, "Not a directory"),
        ([], {"DFTRACER_TRACE_COMPRESSION": "2\x1b"}, 2, 'DFTRACER_TRACE_COMPRESSION is "2\\x1b"'),
        ([], {"DFTRACER_TIME_METRIC": "hours"}, 2, "use NS, US, MS or SEC"),
        ([], {"DFTRACER_CONFIGURATION": "absent"}, 2, "absent: No such file"),
        ([], {"DFTRACER_CONFIGURATION": "data"}, 2, "data: Is a directory"),
        ([], {"DFTRACER_CONFIGURATION": "syntax"}, 2, "syntax line 2"),
        ([], {"DFTRACER_CONFIGURATION": "value"}, 2, 'value line 3: tracer.compression is "maybe"'),
        ([], {"DFTRACER_CONFIGURATION": "twice"}, 2, "enable is given twice"),
        ([], {"DFTRACER_CONFIGURATION": "list"}, 2, "more than one value"),
        ([], {"DFTRACER_CONFIGURATION": "text"}, 2, "`key: value`"),
        ([], {"DFTRACER_CONFIGURATION": "binary"}, 2, "UTF-8"),
        ([], {"DFTRACER_CONFIGURATION": "loop"}, 2, "more than 8 levels"),
        ([], {"DFTRACER_CONFIGURATION": "deep"}, 2, "more than 8 levels"),
        ([], {"DFTRACER_CONFIGURATION": "huge"}, 2, "over 256 KiB"),
    ],
)
def test_bad_input_gets_one_line_and_the_command_does_not_start(tracer, flags, env, status, words):
    for name, text in BAD_YAML.items():
        (tracer.folder / name).write_text(text)
    assert words in refusal(
        tracer.run("touch", "started", flags=flags, env=env, status=status), tracer
    )


@pytest.mark.parametrize(
    ("command", "env", "status", "words"),
    [
        ([CTL], {}, 2, "a command is needed"),
        ([CTL, "walk"], {}, 2, 'unknown command "walk"'),
        ([CTL, "run", "-o"], {}, 2, "-o needs a value"),
        (
            [CTL, "run", "touch", "started"],
            {"DFTRACER_BPF_VARIANT": "best"},
            2,
            "auto, modern, portable or preemptible",
        ),
        ([DAEMON, "attach"], {}, 2, "takes one pid"),
        ([DAEMON, "attach", "python"], {}, 2, '"python" is not a process id'),
        ([DAEMON, "attach", "4194305"], {}, 1, "no such process: 4194305"),
    ],
)
def test_bad_commands(lone_tracer, command, env, status, words):
    assert words in refusal(lone_tracer.call(*command, env=env, status=status), lone_tracer)


def test_no_privilege(lone_tracer):
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o777)
        for program in CTL, DAEMON:
            shutil.copy(program, public)
        options = {"status": 1, "cwd": public, **NOBODY}
        for command in (
            ["./dftracer-ctl", "run", "touch", "started"],
            ["./dftracerd", "attach", os.getpid()],
        ):
            assert "sudo" in refusal(lone_tracer.call(*command, **options), lone_tracer)
        assert sorted(os.listdir(public)) == ["dftracer-ctl", "dftracerd"]


def test_a_kernel_without_btf(lone_tracer):
    script = f"mount -t tmpfs none /sys/kernel/btf && {CTL} run touch started"
    result = lone_tracer.call("unshare", "--mount", "sh", "-c", script, status=1)
    assert "CONFIG_DEBUG_INFO_BTF" in refusal(result, lone_tracer)


@pytest.mark.parametrize(
    "command", [[CTL, "--help"], [CTL, "run", "-h"], [DAEMON, "attach", "--help"]]
)
def test_help_has_examples(lone_tracer, command):
    assert "Examples:" in lone_tracer.call(*command).stdout
