"""Would hooks on single calls (fentry and fexit) spare the processes that are not recorded?

It runs in a guest, once in emulated time and once with a clock that counts instructions.
"""

import base64
import contextlib
import gzip

from support.tracer import BUILD
from vm.guest import KERNEL, Guest

FILES = ("single_hooks", "single_hooks.bpf.o")
HOOKS = ("none", "tracepoints", "fentry")
CALLS = ("getppid", "futex", "read")
SEEN = {
    "plain": "a plain read",
    "in_flight": "a read that began before the hooks",
    "refused": "a read that seccomp refused",
    "32_bit": "a 32-bit write",
}


def measure(*qemu):
    """{(hooks, measure): value}"""
    only_the_shell = "systemd.unit=test-shell.service quiet cryptomgr.notests"
    with contextlib.closing(Guest(options=only_the_shell, payload="spare.img", qemu=qemu)) as guest:
        for name in FILES:
            packed = base64.b64encode(gzip.compress((BUILD / "tests/bench" / name).read_bytes()))
            guest.call(f"base64 -d <<<{packed.decode()} | gzip -d >/run/{name}")
        lines = guest.output(f"install /run/{FILES[0]} /root; /root/{FILES[0]} /run/{FILES[1]}")
    return {(hooks, name): int(value) for hooks, name, value in map(str.split, lines.splitlines())}


def row(title, cells):
    print(f"{title:<50}", *(f"{cell:>12}" for cell in cells))


def main():
    timed = measure()
    counted = measure("-icount", "shift=0,sleep=off")  # a nanosecond for each instruction

    def show(title, results, name, form="{:,}".format):
        row(
            title,
            (form(results[hooks, name]) if (hooks, name) in results else "" for hooks in HOOKS),
        )

    row(f"Linux {KERNEL}, for a process that is not recorded", HOOKS)
    for call in CALLS:
        show(f"{call}, instructions", counted, call)
    for call in CALLS:
        show(f"{call}, emulated ns", timed, call)
    show("programs", counted, "programs")
    for step in ("attach", "detach"):
        show(f"{step}, ms at an instruction a ns", counted, step, lambda ns: f"{ns / 1e6:,.1f}")
        show(f"{step}, emulated ms", timed, step, lambda ns: f"{ns / 1e6:,.1f}")
    for name, call in SEEN.items():
        show(f"sees the end of {call}", counted, name, lambda count: "yes" if count else "no")


if __name__ == "__main__":
    main()
