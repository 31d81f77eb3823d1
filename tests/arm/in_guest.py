"""What can be tested only on Arm. test_arm.py has the guest run these."""

import struct
from pathlib import Path

from integration.test_interruptions import unsupported_calls
from stacks.frames import FLAGS, PROGRAMS, chain, own, stack_of

PACIASP = struct.pack("<I", 0xD503233F)


def test_the_programs_whose_stacks_are_tested_sign_their_return_addresses():
    assert "paca" in Path("/proc/cpuinfo").read_text().split()
    assert PACIASP in (PROGRAMS / "chain").read_bytes()


def aarch32_program():
    """creat, write, exit. As aarch64 numbers those are getxattr, io_getevents and io_destroy."""
    start, headers = 0x10000, 52 + 32
    name, mode, call = 0xE28F0000 | 36, 0xE3A01F69, 0xEF000000  # add r0, pc; mov r1, 0644; svc

    def move(register, value):
        return 0xE3A00000 | register << 12 | value

    code = [name, mode, move(7, 8), call]
    code += [0xE28F1000 | 20, move(2, 4), move(7, 4), call]  # add r1, pc
    code += [move(0, 0), move(7, 1), call]
    body = struct.pack("<11I", *code) + b"data/f\0"
    size = headers + len(body)
    executable, arm, eabi_5 = 2, 40, 5 << 24
    return (
        struct.pack("<16s2H3I", b"\x7fELF\1\1\1", executable, arm, 1, start + headers, 52)
        + struct.pack("<2I6H", 0, eabi_5, 52, 32, 1, 0, 0, 0)
        + struct.pack("<8I", 1, 0, start, start, size, size, 5, start)
        + body
    )


def test_a_32_bit_program_is_reported_and_not_misread(tracer):
    (tracer.folder / "old").write_bytes(aarch32_program())
    (tracer.folder / "old").chmod(0o755)
    tracer.run("./old")
    trace = tracer.trace()
    assert (tracer.data / "f").read_text() == "data"
    assert [event["name"] for event in trace.events] == ["exec", "exit"]
    assert unsupported_calls(trace) == 3


def test_a_sample_on_the_way_to_another_library_has_its_callers(tracer):
    tracer.run(PROGRAMS / "chain", "time", flags=(*FLAGS, "--sample-rate", 997))
    trace = tracer.trace()
    stacks = [stack_of(trace, event) for event in trace.named("sample")]
    in_stub = [own(stack) for stack in stacks if stack and stack[-1] == "?? (chain)"]
    assert chain("ask_the_time", "??") in in_stub
    assert ["...", "?? (chain)"] not in in_stub
