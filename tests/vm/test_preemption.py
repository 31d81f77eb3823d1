"""Linux 7, which preempts tasks inside hooks, with more busy threads than CPUs."""

import contextlib
import json
from collections import Counter

import pytest
from guest import PAYLOAD, Guest, User

pytestmark = pytest.mark.soak

CPUS, THREADS, CALLS, WORKERS = 2, 8, 1_000_000, 200


@pytest.fixture(scope="module", params=["full", "lazy", "none"])
def preempting(request):
    """Debian's kernel ignores `none`, and stays `lazy`."""
    with contextlib.closing(Guest("7", f"preempt={request.param}", CPUS)) as guest:
        mode = guest.install().output("dmesg | grep 'Dynamic Preempt' | tail -n 1")
        assert mode.endswith(f": {request.param.replace('none', 'lazy')}")
        yield guest


def crowd(user, calls, variables=""):
    command = f"{PAYLOAD}/crowd {THREADS} {calls // THREADS} {WORKERS}"
    return user.shell(f"{variables} dftracer-ctl run -o out/t -d data -- {command}").stderr


def test_no_call_and_no_worker_is_missed(preempting):
    user = User(preempting, "user1", "/home/user1/work")
    summary = crowd(user, CALLS)
    assert json.loads(user.call("dftracer-ctl status --json").stdout)["variant"] == "preemptible"
    traces = user.traces()
    names = Counter(event["name"] for trace in traces for event in trace.events)
    lost = sum(trace.lost for trace in traces)
    print(summary)
    assert names["pread"] + lost == CALLS and lost < CALLS / 1000
    written = sorted(e["args"]["offset"] for trace in traces for e in trace.named("pwrite"))
    assert written == list(range(WORKERS))
    assert not any("clipped" in event["args"] for trace in traces for event in trace.events)
    assert "skipped" not in summary


def test_the_same_load_makes_the_kernel_skip_btf_tracepoints(preempting):
    root = User(preempting, "root", "/root/work")
    summary = crowd(root, CALLS // 5, "DFTRACER_SOCKET=/run/none DFTRACER_BPF_VARIANT=modern")
    print(summary)
    assert "skipped a hook" in summary
