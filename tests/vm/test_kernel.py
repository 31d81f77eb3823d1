"""The tracer's own tests, run inside the guest, on its kernel."""

import re

import pytest
from guest import KERNEL, PAYLOAD
from stacks.frames import chain, naps, own, stack_of

RELEASE = tuple(map(int, KERNEL.split(".")))
VARIANTS = ["portable"]
if RELEASE >= (6, 2):
    VARIANTS = ["modern", pytest.param("portable", marks=pytest.mark.soak)]
if RELEASE >= (7,):
    VARIANTS.insert(0, "preemptible")

CALLS = "tests/integration/test_syscalls.py tests/integration/test_async.py"
REGIONS = "tests/regions/test_loading.py tests/regions/test_modes.py"
NEEDS_BUILD_TREE = "before_ours or probe_is_released or already_set"


def passes(guest, variant, files, selection):
    """Returns how many tests ran."""
    report = guest.output(f"""
        cd {PAYLOAD}
        ln -sfn /usr/lib/x86_64-linux-gnu lib
        export DFTRACER_BUILD=$PWD DFTRACER_TEST_BIN=/usr/bin DFTRACER_BPF_VARIANT={variant}
        python3 -m pytest --tb=short {files} -k '{selection}'
    """)
    return int(re.search(r"^(\d+) passed(?!.*skipped)", report, re.MULTILINE)[1])


def test_the_guest_runs_the_kernel_that_was_asked_for(guest):
    assert guest.output("uname -r").startswith(f"{KERNEL}.")


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_syscall_and_asynchronous_operation_is_recorded_exactly(guest, variant):
    if RELEASE < (6, 0):
        assert passes(guest, variant, "tests/vm/before_6_0.py", variant) == 2
    else:
        assert passes(guest, variant, CALLS, f"test_every and {variant}") >= 6


@pytest.mark.parametrize("variant", VARIANTS)
def test_regions_are_recorded(guest, variant):
    assert passes(guest, variant, REGIONS, "fork_and_exec or three_copies or deleted") >= 5


@pytest.mark.parametrize("variant", VARIANTS)
def test_waits_are_recorded(guest, variant):
    assert passes(guest, variant, "tests/waits", f"(every_ or hung) and {variant}") == 3


@pytest.mark.soak
@pytest.mark.parametrize("variant", VARIANTS)
def test_mapped_files_are_recorded(guest, variant):
    assert passes(guest, variant, "tests/integration/test_mapped.py", variant) == 4


@pytest.mark.soak
@pytest.mark.parametrize("variant", VARIANTS)
def test_regions_are_recorded_in_every_mode(guest, variant):
    assert passes(guest, variant, REGIONS, f"not ({NEEDS_BUILD_TREE})") >= 60


def test_stacks_are_unwound_under_the_service(user):
    job = f"{PAYLOAD}/tests/stacks/chain nap fork spin"
    user.call(f"dftracer-ctl run --layers waits,stacks -o out/t -- {job}")
    traces = user.traces()
    assert naps(*traces) == [chain("nap"), chain("in_child", "nap")]
    assert chain("spin") in [own(stack_of(t, e)) for t in traces for e in t.named("sample")]
