"""status, top and doctor."""

import json
import os
import re
import socket
import subprocess
import sys

import pytest
from support.protocol import frame, receive
from support.tracer import CTL, DAEMON, wait_until
from support.users import ALICE

UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20}
NASTY = "a\x1b]0;owned\x07\x9b2J\u202eé\udcff"
NASTY_SHOWN = "a\\x1b]0;owned\\x07\\xc2\\x9b2J\\xe2\\x80\\xaeé\\xff"


def test_status_has_exact_totals(alice):
    puppet, recording = alice.recorded_puppet()
    puppet.do("write", 1200, "data/a")
    child = puppet.do("fork", 0, "data/b")
    (live,) = alice.recordings()
    assert (live["uid"], live["target"]) == (ALICE, f"pid {puppet.pid}")
    assert {p["pid"]: p["bytes_written"] for p in live["processes"]} == {
        puppet.pid: 120_000,
        child: 100,
    }
    assert [(f["path"], f["io_calls"]) for f in live["files"]] == [
        (f"{alice.data}/a", 1202),
        (f"{alice.data}/b", 3),
    ]
    heading, row = alice.ctl("status").stdout.splitlines()
    cells = row.split()
    del cells[5:7]  # the age
    assert cells == [
        *(recording, str(ALICE), "running", "pid", str(puppet.pid), "2", f"{live['events']:,}"),
        *("0", "0", "B", "117.3", "KiB", f"{alice.out}/t"),
    ]
    assert heading.index("OUTPUT") == row.index(str(alice.out))


def test_names_stay_text(alice):
    puppet = alice.puppet(errors="surrogateescape")
    alice.start(puppet.pid, ("-o", NASTY, "-d", "data"))
    puppet.do("write", 1, f"data/{NASTY}")
    for command in ("status", "top"):
        assert NASTY_SHOWN.replace("\\xff", "\ufffdff") in alice.ctl(command).stdout
    text = alice.ctl("status", "--json").stdout
    assert text.isascii() and text.replace("\n", "").isprintable()


def test_top_shows_rates_for_the_last_interval_alone(alice):
    busy, recording = alice.recorded_puppet()
    busy.do("write", 5000, "data/earlier")
    busy.keep_writing("data/now", 2000)
    other, _ = alice.recorded_puppet()
    text = alice.ctl("top", recording).stdout
    rows = {line.split()[-1]: line.split() for line in text.splitlines()[3:] if line}
    assert rows[f"{alice.data}/earlier"][1:-1] == ["0", "B", "0", "B", "0", "-", "-"]
    _, read, _, written, unit, operations, *_ = rows[f"{alice.data}/now"]
    assert read == "0" and 0 < int(operations) <= 510
    bytes_written = float(written) * UNITS[unit]
    assert bytes_written == pytest.approx(int(operations) * 100, abs=110)
    assert rows["puppet"][:2] == [recording, str(busy.pid)] and f" {other.pid} " not in text
    assert text.index("data/now") < text.index("data/earlier")


def rows_of(text, heading):
    """(bytes written a second, the rest of the row) of the table whose last column is that."""
    (table,) = (part for part in text.split("\n\n") if part.splitlines()[0].endswith(heading))
    matches = (re.search(r"B +([\d.]+) (\w*B) (.*)", row) for row in table.splitlines()[1:])
    return [(float(found[1]) * UNITS[found[2]], found[3]) for found in matches]


def test_tops_rows_add_up_for_small_files_and_short_lived_processes(alice, root):
    script = """mkdir -p data/set/a data/set/b; read go
        while :; do n=$((n + 1)); (for i in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20; do
        printf %1000s >data/set/a/$n-$i; printf %1000s >data/set/b/$n-$i; done); sleep 0.02; done"""
    job = alice.spawn("sh", "-c", script)
    recording = root.start(job.pid, ("-o", "out/t", "-d", alice.data))
    print(file=job.stdin)
    wait_until(lambda: root.recordings()[0]["bytes_written"] > 300_000)
    text = wait_until(lambda: (shown := root.ctl("top").stdout).count("other files") and shown)
    root.ctl("stop", recording)
    number, unit = re.search(r"write: ([\d.]+) (\w+)/s", text).groups()
    files, processes = rows_of(text, "FILE"), rows_of(text, "PROGRAM")
    for rows in (files, processes):
        assert sum(size for size, _ in rows) == pytest.approx(float(number) * UNITS[unit], rel=0.03)
    assert any(rest.endswith(f"(other files, most in {alice.data}/set)") for _, rest in files)
    assert processes[0][1].endswith(" ended)")
    assert any(rest.split()[-2:] == [str(ALICE), "sh"] for _, rest in processes)


def test_the_summary_counts_no_shared_memory_and_says_who_left_a_trace(root):
    program = """if True:
        import mmap, os, sys, tempfile
        with tempfile.TemporaryFile(dir=sys.argv[1]) as file:
            file.truncate(4096)
            mmap.mmap(file.fileno(), 4096)
        os.waitpid(os.fork() or os._exit(0), 0)
    """
    for folder, is_data in (("/dev/shm", False), (root.data, True)):
        result = root.run(sys.executable, "-ISc", program, folder, flags=("-o", "t", "-d", folder))
        assert ("  mappings " in result.stderr) == is_data
        assert "processes    2 (1 with a trace)\n" in result.stderr


def test_top_works_out_cache_latency_queue_depth_and_time_by_layer(root):
    growth = {"bytes_read": 8192, "io_calls": 8, "io_ns": 2e6, "async_ns": 6e6, "fault_ns": 4e3}
    growth.update(stdio_ns=3e6, storage_bytes=1024, bytes_of_known_source=4096)

    def status(step):
        counts = {key: int(value * step) for key, value in growth.items()}
        process = {"pid": 9, "app": "job", "queue_depth": 32, "lost_events": 5, **counts}
        files = [
            {"path": "/unknown", **counts, "bytes_of_known_source": 0},
            {"path": "/readahead", **counts, "storage_bytes": 9999 * step},
        ]
        recording = {"id": 1, "seconds": 2.0 * step, "processes": [process], "files": files}
        return json.dumps({"recordings": [{**recording, **counts}]})

    root.env["DFTRACER_SOCKET"] = str(root.folder / "mock")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(root.env["DFTRACER_SOCKET"])
        listener.listen()
        top = root.begin_ctl("top")
        for step in (1, 2):
            with listener.accept()[0] as connection:
                assert receive(connection) == {"op": "status"}
                connection.sendall(frame(f"status={status(step)}"))
    lines = {" ".join(line.split()) for line in top.communicate()[0].splitlines()}
    assert lines >= {
        "read: 4.0 KiB/s from cache: 75% write: 0 B/s operations: 4/s",
        "time/s in syscalls: 1.0 ms async: 3.0 ms faults: 2.0 us stdio: 1.5 ms",
        "1 9 4.0 KiB 0 B 4 1.0 ms 75% 32 5 job",
        "1 4.0 KiB 0 B 4 1.0 ms ? /unknown",
        "1 4.0 KiB 0 B 4 1.0 ms 0% /readahead",
    }


def test_top_fits_a_terminal_and_restores_it(alice, folder, stack):
    def tmux(*arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", folder / "tmux", *arguments]
        return subprocess.run(command, env=alice.env, capture_output=True, text=True).stdout

    def screen():
        return tmux("capture-pane", "-p")

    puppet, recording = alice.recorded_puppet()
    for index in range(30):
        puppet.do("write", 1, f"data/idle{index}")
    puppet.keep_writing("data/" + "long" * 30 + "-end", 1000)
    script = f"a=$(stty -g); {CTL} top {recording}; echo $? $(stty -g | grep -cx $a) left; cat"
    tmux("new-session", "-d", "-x", "80", "-y", "12", "sh", "-c", script)
    stack.callback(tmux, "kill-server")
    wait_until(lambda: "-end" in screen() and "idle" in screen())
    assert screen().startswith("recordings: 1") and screen().count("idle") == 3
    tmux("resize-window", "-x", "120", "-y", "20")
    wait_until(lambda: screen().count("idle") == 11)
    tmux("send-keys", "q")
    wait_until(lambda: "left" in screen())
    assert screen().split() == ["0", "1", "left"]


def findings(text):
    rows = [line for line in text.splitlines() if line[:7].strip() in ("ok", "note", "FAILED")]
    return {row[8:26].strip(): row[:7].strip() for row in rows}


def test_doctor_proves_that_a_user_can_trace(alice):
    text = alice.ctl("doctor", env={"TMPDIR": str(alice.data)}).stdout
    assert findings(text)["trial recording"] == "ok" and "FAILED" not in text
    assert list(alice.data.iterdir()) == []


def test_doctor_tells_a_user_how_to_get_a_service(alice):
    nowhere = {"DFTRACER_SOCKET": str(alice.folder / "none")}
    text = alice.ctl("doctor", env=nowhere, status=1).stdout
    assert findings(text)["service"] == "FAILED" and "systemctl enable" in text
    for command in ("status", "top"):
        assert "no dftracerd service answers" in alice.refused(command, env=nowhere)


def test_doctor_tries_the_kernel_for_root(root):
    text = root.ctl("doctor", env={"DFTRACER_SOCKET": str(root.folder / "none")}).stdout
    tried = {line[8:26].strip() for line in text.splitlines() if line.endswith(" tried")}
    assert tried >= {"ring buffers", "portable programs", "modern programs", "syscall hooks"}
    assert "uprobe counters" in tried and findings(text)["service"] == "note"


def test_doctor_names_a_missing_kernel_feature(root):
    script = f"mount -t tmpfs tmpfs /sys/kernel/btf && exec {DAEMON} check"
    text = root.call("unshare", "--mount", "sh", "-c", script, status=1).stdout
    assert findings(text)["BTF"] == "FAILED" and "CONFIG_DEBUG_INFO_BTF=y" in text


def test_check_names_missing_privileges(root):
    text = root.call("setpriv", "--bounding-set=-all", DAEMON, "check", status=1).stdout
    assert findings(text)["privileges"] == "FAILED"
    text = root.call("setpriv", "--bounding-set=-setuid,-sys_chroot", DAEMON, "check").stdout
    assert "lacks CAP_SETUID CAP_SYS_CHROOT" in text


@pytest.mark.parametrize(
    "line",
    ["status x", "status --yaml", "top 0", "top 1 2", "top -x", "doctor x", "start", "stop", "x"],
)
def test_a_usage_error_exits_2(alice, line):
    result = alice.ctl(*line.split(), status=2)
    assert result.stdout == "" and result.stderr.count(os.linesep) == 1
