"""What the waits layer tells of a job that its cgroup holds back."""

import pytest
from support.waits import facts, totals

RUN = "dftracer-ctl run --layers waits -o out/t -d data --"


@pytest.fixture
def limited(guest):
    """Makes a cgroup with one limit. Returns the command that enters a cgroup below it."""
    top = "/sys/fs/cgroup/limited"

    def make(file, value):
        guest.call(f"""
            echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
            mkdir -p {top}/{file}-limit/below; echo +cpu +memory >{top}/cgroup.subtree_control
            echo {value} >{top}/{file}-limit/{file}
        """)
        return f"echo $BASHPID >{top}/{file}-limit/below/cgroup.procs"

    return make


def test_a_cpu_quota_and_its_throttling_are_recorded(user, limited):
    enter = limited("cpu.max", "30000 100000")
    user.call(f"{RUN} bash -c 'while ((SECONDS < 4)); do :; done'", before=enter)
    (trace,) = user.traces()
    first, *_, last = (line["args"] for line in totals(trace, "process"))
    assert (last["cpu_quota_ns"], last["cpu_period_ns"]) == (30_000_000, 100_000_000)
    assert last["throttled_periods"] > first["throttled_periods"]
    assert last["throttled_ns"] > first["throttled_ns"]
    running, runnable = (
        sum(line["args"][key] for line in totals(trace, "thread"))
        for key in ("running_ns", "runnable_ns")
    )
    assert runnable > running


def test_an_oom_kill_is_told_from_any_other(user, limited):
    enter = limited("memory.max", "40M")
    user.call(f"{RUN} sh -c 'tail /dev/zero; kill -KILL $$'", before=enter, status=137)
    ends = {trace.app: facts(trace.named("exit")[0]) for trace in user.traces()}
    assert ends == {"tail": {"signal": 9, "oom_killed": 1}, "sh": {"signal": 9}}
