"""`dftracer-ctl run`: the command's side of it, the summary, and the files' names."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import processes
from support.holdings import kernel_objects
from support.tracer import CTL, DAEMON, VARIANTS, Service, Tracer, wait_until
from support.traces import byte_totals, load_traces


def private_daemons(tracer):
    mark = f"DFTRACER_SOCKET={tracer.env['DFTRACER_SOCKET']}\0".encode()
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "exe").samefile(DAEMON) and mark in (process / "environ").read_bytes():
                found.append((process / "cmdline").read_text().split("\0")[1])
        except OSError:
            continue
    return found


@pytest.mark.parametrize("variant", VARIANTS)
def test_with_no_service_a_private_daemon_comes_and_goes(lone_tracer, variant):
    lone_tracer.run("sh", "-c", "printf abc > data/a", env={"DFTRACER_BPF_VARIANT": variant})
    assert list(byte_totals(lone_tracer.traces()).values()) == [3]
    wait_until(lambda: not private_daemons(lone_tracer))


def test_ranks_that_start_together_share_a_private_daemon(lone_tracer):
    ranks = [
        lone_tracer.spawn(
            CTL,
            "run",
            "-q",
            "-o",
            "out/t",
            "-d",
            "data",
            "sh",
            "-c",
            f"echo > data/{rank}; echo; cat",
        )
        for rank in range(4)
    ]
    for rank in ranks:
        rank.stdout.readline()
    assert private_daemons(lone_tracer).count("private") == 1
    assert [(rank.communicate()[0], rank.wait()) for rank in ranks] == [("", 0)] * 4
    assert len(lone_tracer.traces()) == 4
    wait_until(lambda: not private_daemons(lone_tracer))


def test_a_private_daemon_loads_a_rare_layer_for_a_later_recording(lone_tracer):
    first = lone_tracer.spawn(CTL, "run", "-q", "-o", "first/t", "sh", "-c", "echo; cat")
    first.stdout.readline()
    (daemon,) = processes.private_daemons(lone_tracer.env["DFTRACER_SOCKET"])
    before = kernel_objects(daemon, "prog")
    (lone_tracer.data / "f").write_bytes(b"x")
    touch = "import mmap; f = open('data/f', 'r+b'); mmap.mmap(f.fileno(), 1)[0]"
    flags = ("-o", "out/t", "-d", "data", "--layers", "faults")
    lone_tracer.run(sys.executable, "-c", touch, flags=flags)
    assert len(lone_tracer.trace().named("minor_fault")) == 1
    assert len(kernel_objects(daemon, "prog").keys() - before.keys()) == 3


def test_a_private_daemon_starts_under_a_hard_limit_on_the_size_of_files(lone_tracer):
    """It cannot put the kernel's types into a file then, even in memory."""
    script = f"ulimit -f 100; {CTL} run -o out/t -d data -- sh -c 'printf abc > data/a'"
    without = ("setpriv", "--bounding-set", "-sys_resource")
    lone_tracer.call(*without, "sh", "-c", script)
    assert list(byte_totals(lone_tracer.traces()).values()) == [3]


def test_the_daemon_may_live_in_a_pid_namespace(lone_tracer):
    script = f"{CTL} run -o out/t -d data -- sh -c 'echo $$ | tee data/a'"
    pid = int(
        lone_tracer.call("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script).stdout
    )
    trace = lone_tracer.trace()
    assert trace.start["args"]["ppid"] == pid < 100
    assert {event["tid"] for event in trace.events} == {trace.pid} and trace.pid < 100


def test_the_summary(tracer):
    (tracer.data / "big").write_bytes(bytes(3 << 20))
    script = "dd if=data/big of=data/copy bs=1M count=2 status=none; printf abc > data/small"
    result = tracer.run(
        "sh", "-c", script + "; true", flags=["-o", "out/t", "-d", "data", "-d", "typo"]
    )
    traces = tracer.traces()
    assert result.stdout == ""
    for part in (
        "processes    2\n",
        f"events       {sum(len(trace.events) for trace in traces)} recorded, 0 lost\n",
        "bytes        2.0 MiB read, 2.0 MiB written\n",
        "trace files  2 ",
        *(f"{trace.path}\n" for trace in traces),
        f"warning: the data dir {tracer.folder}/typo matched nothing",
    ):
        assert part in result.stderr
    busiest = re.findall(r"\d  .*/data/(\w+)$", result.stderr, re.MULTILINE)
    assert (sorted(busiest[:2]), busiest[2]) == (["big", "copy"], "small")
    assert result.stderr.count("warning") == 1


def test_quiet_keeps_only_warnings(tracer):
    assert tracer.run("touch", "data/a", flags=["-q", "-o", "out/t", "-d", "data"]).stderr == ""
    assert "matched nothing" in tracer.run("true", flags=["--quiet", "-d", "data"]).stderr


@pytest.mark.parametrize(
    ("script", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -SEGV $$", 139)]
)
def test_it_exits_with_the_commands_status(tracer, script, status):
    assert tracer.run("sh", "-c", script, status=None).returncode == status


def test_a_command_that_cannot_run(tracer):
    (line,) = tracer.run("no-such-program", status=127).stderr.splitlines()
    assert "no-such-program: No such file" in line
    assert "Permission denied" in tracer.run("./data", status=126).stderr


def test_the_command_has_our_callers_descriptors_and_signals(lone_tracer):
    def odd_signals():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    for command in (
        ["grep", "-E", "^(Sig(Blk|Ign)|Umask)", "/proc/self/status"],
        ["ls", "/proc/self/fd"],
        ["cat"],
    ):
        options = {"input": "line\n", "preexec_fn": odd_signals}
        assert (
            lone_tracer.run(*command, **options).stdout
            == lone_tracer.call(*command, **options).stdout
            != ""
        )


def test_a_signal_to_run_reaches_the_command(tracer):
    script = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [15]); print(flush=True)
signal.sigwait([15]); os.mkdir('data/bye'); os._exit(9)"""
    run = tracer.spawn(CTL, "run", "-q", "-o", "out/t", "-d", "data", sys.executable, "-c", script)
    run.stdout.readline()
    run.terminate()
    assert run.wait() == 9
    assert len(tracer.trace().named("mkdir")) == 1


def test_a_signal_to_the_group_arrives_once_and_one_to_run_alone_too(tracer):
    script = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [40, 41]); print(flush=True)
count = 0
while signal.sigwait([40, 41]) == 40: count += 1
print(count)"""
    run = tracer.spawn(CTL, "run", "-q", sys.executable, "-c", script, start_new_session=True)
    run.stdout.readline()
    for _ in range(10):
        os.killpg(run.pid, 40)  # a real-time signal, which queues
    run.send_signal(41)
    assert (run.stdout.read(), run.wait()) == ("10\n", 0)


def test_only_run_answers_to_its_name(tracer):
    run = tracer.spawn(CTL, "run", "-q", "sh", "-c", "echo; read line")
    run.stdout.readline()
    _, witness = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    wait_until(lambda: Path(f"/proc/{witness}/comm").read_text() == "signal-witness\n")
    assert Path(f"/proc/{witness}/cmdline").read_text().rstrip("\0") == "signal-witness"
    run.communicate("\n")


def test_the_commands_output_ends_when_it_closes_it(tracer):
    run = tracer.spawn(CTL, "run", "-q", "sh", "-c", "echo last; exec >&-; read line")
    assert (run.stdout.read(), run.poll()) == ("last\n", None)
    run.communicate("\n")


def test_run_can_be_interrupted_while_a_stopped_daemon_keeps_it_waiting(tmp_path):
    with Service() as service, Tracer(tmp_path, service.socket) as tracer:
        script = f"kill -STOP {service.process.pid}; echo; exit 3"
        run = tracer.spawn(
            CTL, "run", "sh", "-c", "trap '' TERM; " + script, stderr=subprocess.PIPE
        )
        run.stdout.readline()
        wait_until(lambda: run.terminate() or run.poll() is not None)
        assert run.returncode == 3 and "may be incomplete" in run.stderr.read()


def test_ctrl_c_reaches_the_command_once(tracer):
    script = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print('ready', flush=True)
signal.sigwait([2]); os.mkdir('data/after')
os._exit(5 if signal.sigtimedwait([2], 0.3) is None else 6)"""
    master, terminal = os.openpty()
    command = [
        "setsid",
        "--ctty",
        CTL,
        "run",
        "-q",
        "-o",
        "out/t",
        "-d",
        "data",
        sys.executable,
        "-c",
        script,
    ]
    run = tracer.spawn(*command, stdin=terminal)
    run.stdout.readline()
    os.write(master, b"\x03")
    assert run.wait() == 5 and len(tracer.trace().named("mkdir")) == 1
    os.close(master)
    os.close(terminal)


def test_it_ends_with_the_command_and_tells_of_descendants_that_outlive_it(tracer):
    script = "exec 3<&0; (echo > data/a; echo; read line <&3; echo alive) 2>&- & read line"
    run = tracer.spawn(
        CTL, "run", "-o", "out/t", "-d", "data", "sh", "-c", script, stderr=subprocess.PIPE
    )
    run.stdout.readline()
    shell, _witness = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    os.kill(int(shell), signal.SIGKILL)
    assert run.wait() == 137
    assert (
        "descendants that outlive the command, and are no longer recorded: 1" in run.stderr.read()
    )
    assert len(tracer.trace().named("write")) == 1
    assert run.communicate("\n")[0] == "alive\n"


def test_the_recording_survives_the_death_of_run(tracer):
    run = tracer.spawn(
        CTL, "run", "-o", "out/t", "-d", "data", "sh", "-c", "echo; read line; echo abc > data/a"
    )
    run.stdout.readline()
    run.kill()
    run.wait()
    run.stdin.close()
    wait_until(lambda: [path for path in tracer.out.iterdir() if path.stat().st_size])
    assert list(byte_totals(tracer.traces()).values()) == [4]


def test_a_process_with_nothing_to_record_leaves_no_file(tracer):
    tracer.run("sh", "-c", "ls /; cat data/none; /bin/true; true")
    assert [trace.app for trace in tracer.traces()] == ["cat"]
    assert len(os.listdir(tracer.out)) == 1


def test_one_file_is_kept_across_exec_and_named_for_the_program(tracer):
    (tracer.data / "a").write_text("abc")
    tracer.run("sh", "-c", "echo x > data/log; exec cat data/a")
    trace = tracer.trace()
    assert trace.path.name == f"t-cat-{trace.pid}.pfw.gz"
    assert sorted(byte_totals([trace]).values()) == [2, 3]
    assert trace.strings[trace.start["args"]["cmd_hash"]] == "cat;data/a"
    assert trace.files[trace.start["args"]["cwd"]] == str(tracer.folder)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_are_named_for_the_script(tracer, method):
    (tracer.folder / "train.py").write_text(f"""
import multiprocessing, os
if __name__ == '__main__':
    worker = multiprocessing.get_context('{method}').Process(target=os.mkdir, args=['data/d'])
    worker.start(); worker.join(); print(worker.pid)
""")
    pid = int(tracer.run(sys.executable, "-u", "-W", "ignore", "./train.py", "--flag").stdout)
    assert os.listdir(tracer.out) == [f"t-train.py-{pid}.pfw.gz"]


def test_no_trace_is_overwritten(tracer):
    script = "for n in '' .1; do echo keep > out/t-touch-$$$n.pfw.gz; done; exec touch data/a"
    tracer.run("sh", "-c", script)
    (new,) = tracer.out.glob("*.2.pfw.gz")
    old = [path for path in tracer.out.iterdir() if path != new]
    assert [path.read_text() for path in old] == ["keep\n"] * 2
    for path in old:
        path.unlink()
    assert tracer.trace().named("open")


def test_many_processes_at_once(tracer):
    script = """
import os, time
gate, opener = os.pipe()
for i in range(700):  # more than the writer keeps open
    if os.fork() == 0:
        os.close(opener); os.access(f'data/{i}', 0); os.read(gate, 1)
        os.access(f'data/{i}', 0); os._exit(0)
while len(os.listdir('out')) < 700: time.sleep(0.05)
os.close(opener)
for i in range(700): os.wait()
"""
    tracer.run(sys.executable, "-S", "-c", script)
    names = [[Path(event["path"]).name for event in trace.file_events] for trace in tracer.traces()]
    assert sorted(names) == sorted([str(i)] * 2 for i in range(700))


def test_a_full_disk_is_reported_and_counted_and_the_trace_stays_readable(lone_tracer):
    script = f"""mount -t tmpfs -o size=256k none out
        {CTL} run -o out/t -d data -- dd if=/dev/zero of=data/f bs=1 count=100000 status=none
        cp -r out kept"""
    lone_tracer.out.mkdir()
    result = lone_tracer.call("unshare", "--mount", "sh", "-ec", script)
    (trace,) = load_traces(lone_tracer.folder / "kept", complete=False)
    recorded, lost = (
        int(n.replace(",", ""))
        for n in re.search(r"(\S+) recorded, (\S+) lost", result.stderr).groups()
    )
    assert "No space left on device" in result.stderr
    assert recorded == len(trace.events) > 0 and 100000 < recorded + lost < 100010
