"""What the compiled kernel programs must keep to on machines that do not run them here."""

import functools
import re
import subprocess

import pytest
from support.tracer import BUILD, VARIANTS

STACK_LIMIT, STACK_SPARE, FRAMES_MAX = 512, 64, 8


def functions(architecture, variant, name="tracer"):
    path = BUILD / f"obj/bpf/{architecture}/{name}_{variant}.debug.o"
    code = subprocess.check_output(["llvm-objdump", "-dr", "--no-show-raw-insn", path], text=True)
    parts = re.split(r"^[0-9a-f]+ <((?!LBB|L\d)\w+)>:$", code, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def frame_size(code):
    """As Linux 6.1 counts it: in steps of 32 bytes, and never none."""
    offsets = re.findall(r"r10 - (\w+)\)", code)
    offsets += [found[1] for found in re.findall(r"(r\d) = r10\n\s+\d+:\s+\1 \+= -(\w+)", code)]
    return -(-max([1, *(int(offset, 0) for offset in offsets)]) // 32) * 32


@pytest.mark.parametrize("architecture", ["x86", "arm64"])
@pytest.mark.parametrize("name", ["tracer", "scheduler", "look"])
def test_the_portable_programs_leave_room_on_linux_6_1s_stack(architecture, name):
    code = functions(architecture, "portable", name)

    @functools.cache
    def deepest(name):
        below = [deepest(callee) for callee in re.findall(r"R_BPF_64_32\s+(\w+)", code[name])]
        size, frames = (max(column) for column in zip((0, 0), *below, strict=True))
        return size + frame_size(code[name]), frames + 1

    sizes, frames = zip(*map(deepest, code), strict=True)
    assert STACK_LIMIT // 2 < max(sizes) <= STACK_LIMIT - STACK_SPARE
    assert 4 < max(frames) <= FRAMES_MAX


@pytest.mark.parametrize("variant", VARIANTS)
def test_arm_has_a_barrier_wherever_the_daemon_relies_on_the_order_of_stores(variant):
    # Before Linux 6.2, two calls of bpf_map_delete_elem, whose lock does the same.
    barrier = r"call (0x)?3\n" if variant == "portable" else "xchg_64"
    arm, x86 = (functions(architecture, variant) for architecture in ("arm64", "x86"))
    for name in ("capture", "take_place", "begin_thread", "bury", "tally_call", "retire_tally"):
        assert len(re.findall(barrier, arm[name])) > len(re.findall(barrier, x86[name])), name
    # One on each side of a change to a thread's schedule.
    arm, x86 = (functions(each, variant, "scheduler")["wake_unseen"] for each in ("arm64", "x86"))
    calls_in_one = 2 if variant == "portable" else 1
    assert len(re.findall(barrier, arm)) - len(re.findall(barrier, x86)) >= 2 * calls_in_one
