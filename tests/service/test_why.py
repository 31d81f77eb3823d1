"""`dftracer-ctl why` up to the analysis, which here is a script that repeats its arguments."""

import json
import signal
import socket
from pathlib import Path

import pytest
from support.processes import private_daemons
from support.tracer import wait_until
from support.traces import load_traces

from .jobs import PATIENT, hang, main_thread_in

HOST = socket.gethostname()


def install(user, name, script):
    path = user.folder / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{script}\n")
    path.chmod(0o755)
    user.env["PATH"] = f"{path.parent}:/usr/bin:/bin"


@pytest.fixture
def asker(alice):
    install(alice, "dftracer-inspect", """printf '%s\\n' "$@" """)
    return alice


def only_folder(user):
    (folder,) = user.folder.glob("why-*")
    return folder


def test_a_hung_job_is_recorded_and_its_last_state_goes_with_the_traces(asker, stack):
    job, (holder,) = hang(asker, stack, "lock", "flock")
    main_thread_in(asker, job.pid, "flock")
    result = asker.ctl("why", "--json", "--pid", job.pid, "--duration", "0.3")
    folder = only_folder(asker)
    command, flag, *files = result.stdout.splitlines()
    assert (command, flag) == ("why", "--json") and f"kept in {folder}/trace-" in result.stderr
    assert sorted(files) == sorted(map(str, folder.iterdir()))
    traces = load_traces(folder)
    assert sorted(trace.pid for trace in traces) == sorted([job.pid, holder])
    assert {"waits", "stacks"} <= set(traces[0].start["args"]["layers"].split(","))
    waiter = json.loads((folder / f"trace-{HOST}.stacks.json").read_text())["threads"][0]
    assert (waiter["call"], waiter["holder_pid"]) == ("flock", holder)
    assert asker.recordings() == []


def test_two_runs_with_one_prefix_do_not_merge(asker):
    words = ("why", "--pid", asker.puppet().pid, "--duration", "0.1", "-o", "out/t")
    first, second = (set(asker.ctl(*words).stdout.splitlines()[1:]) for _ in range(2))
    assert len(first) == len(second) == 2 and first | second == set(map(str, asker.out.iterdir()))
    assert len(first | second) == 4


def test_a_command_keeps_its_status_and_stays_off_stdout(asker):
    result = asker.ctl("why", "--", "sh", "-c", "cat; exit 3", input="said\n", status=3)
    assert "said\n" in result.stderr
    assert sorted(result.stdout.split()) == sorted(["why", *map(str, only_folder(asker).iterdir())])


def test_a_command_with_a_duration_is_looked_at_then_and_runs_to_its_end(asker):
    script = "until ls why-*/*.json || test -e go; do sleep 0.05; done; echo ended"
    asking = asker.begin_ctl("why", "--duration", "0.2", "sh", "-c", script)
    wait_until(lambda: list(asker.folder.glob("why-*")) and asker.recordings())
    wait_until(lambda: not asker.recordings())
    (asker.folder / "go").touch()
    stdout, stderr = asking.communicate(timeout=30)
    assert asking.returncode == 0 and "ended\n" in stderr and stdout.endswith(".stacks.json\n")


@pytest.mark.parametrize("ending", ["exit", "interrupt"])
def test_it_answers_as_soon_as_the_job_ends_or_on_ctrl_c(asker, ending):
    puppet = asker.puppet()
    asking = asker.begin_ctl("why", "--pid", puppet.pid, "--duration", "1h")
    assert "recording for 1h00m" in asking.stderr.readline()
    puppet.do("write", 1, "data/f")
    puppet.exit() if ending == "exit" else asking.send_signal(signal.SIGINT)
    stdout, _ = asking.communicate(timeout=30)
    assert asking.returncode == 0 and (".stacks.json" in stdout) == (ending == "interrupt")
    assert load_traces(only_folder(asker))[0].named("pwrite")


def test_the_asker_is_no_part_of_the_answer(asker):
    script = f"{asker.programs}/dftracer-ctl why --pid $$ --duration 0.3; true"
    _, trace, stacks = asker.call("sh", "-c", script).stdout.splitlines()
    assert "-sh-" in trace and len(json.loads(Path(stacks).read_text())["threads"]) == 1


@pytest.mark.parametrize("script", [None, "exec /nonexistent/python"])
def test_without_the_analysis_the_trace_is_kept_with_what_to_run(alice, script):
    install(alice, "dftracer-inspect" if script else "other", script)
    words = ("why", "-q", "--pid", alice.puppet().pid, "--duration", "0.1", "-o", "it's/t")
    advice = alice.refused(*words).splitlines()[-1].split("run: dftracer-inspect why ")[1]
    assert len(alice.call("sh", "-c", f"ls {advice}").stdout.splitlines()) == 2


def test_root_needs_no_service(root):
    install(root, "dftracer-inspect", 'echo "$#"')
    nowhere = root.env["DFTRACER_SOCKET"] = str(root.folder / "none")
    assert root.ctl("why", "--pid", root.puppet().pid, "--duration", "0.1").stdout == "3\n"
    wait_until(lambda: not private_daemons(nowhere))


def test_a_refusal_leaves_no_folder(asker, bob):
    assert "permission denied" in asker.refused("why", "--pid", bob.puppet().pid)
    assert "cannot run" in asker.ctl("why", "nonesuch", status=127).stderr
    for line in ("", "--pid 1 true", "--pid 1 --job 2", "--job 2_3", "--duration x true"):
        assert asker.ctl("why", *line.split(), status=2).stdout == ""
    assert [list(folder.glob("*.json")) for folder in asker.folder.glob("why-*")] in ([], [[]])


def test_what_keeps_a_job_from_being_reached_is_told(asker):
    install(asker, "squeue", "echo 6 RUNNING 1 n0; echo 7 PENDING 2 ''; echo 8 RUNNING 3 'n[1-3]'")
    # The first node lacks the folder, the second the job, and the third never starts.
    install(
        asker,
        "srun",
        """while [[ $1 == -* || $1 =~ ^[0-9]+$ ]]; do shift; done
        SLURM_PROCID=0 "$1" "$2" "$3" "$4" /nonexistent "${@:6}"
        SLURM_PROCID=1 "$@"
        exit 1""",
    )
    assert "squeue does not list job 5" in asker.refused("why", "--job", 5)
    assert "job 7 is PENDING" in asker.refused("stacks", "--job", 7)
    stderr = asker.refused("why", "--job", 8)
    assert "is not shared with this node" in stderr and "no Slurm cgroup on this node" in stderr
    assert "no answer from 1 of the job's 3 nodes (n[1-3])" in stderr
    assert list(asker.folder.glob("why-*")) == []


def test_the_nodes_answers_are_joined(asker, stack):
    """Each node of this srun has a process in place of the job."""
    jobs = [hang(asker, stack, "idle_pools", "sleep")[0] for _ in range(2)]
    install(asker, "squeue", "echo 8 RUNNING 2 'n[1-2]'")
    install(
        asker,
        "srun",
        f"""while [[ $1 == -* || $1 =~ ^[0-9]+$ ]]; do shift; done
        SLURM_PROCID=0 "${{@:1:$#-2}}" --pid {jobs[0].pid} >first &
        SLURM_PROCID=1 "${{@:1:$#-2}}" --pid {jobs[1].pid} >second
        wait; paste -d '\\n' first second""",
    )
    threads = json.loads(asker.ctl("stacks", "--json", *PATIENT, "--job", 8).stdout)["threads"]
    assert [(t["pid"], t["host"]) for t in threads] == [
        (job.pid, HOST) for job in jobs for _ in range(5)
    ]
    _, *files = asker.ctl("why", "--duration", "0.2", "--job", 8).stdout.splitlines()
    assert len(files) == 4 and sorted(files) == sorted(map(str, only_folder(asker).iterdir()))
