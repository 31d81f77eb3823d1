"""Holds the portable programs to what the kernel of RHEL 8.10 offers. None runs on it here.

The lists come from the source of AlmaLinux's 4.18.0-553.66.1.el8_10: the helpers that
kernel/trace/bpf_trace.c gives to every tracing program, and the types in include/linux/bpf_types.h.
That source also has what else the daemon relies on: test runs of raw tracepoint programs, arrays
that can be mapped, global functions, and reference counters for uprobes.
"""

import re
import subprocess
from pathlib import Path

import pytest
from support.tracer import BUILD

HELPERS = """
    map_lookup_elem map_update_elem map_delete_elem map_push_elem map_pop_elem map_peek_elem
    for_each_map_elem tail_call per_cpu_ptr this_cpu_ptr get_prandom_u32
    ktime_get_ns ktime_get_boot_ns jiffies64 get_smp_processor_id get_numa_node_id
    get_current_pid_tgid get_ns_current_pid_tgid get_current_uid_gid get_current_comm
    get_current_task get_current_task_btf get_task_stack
    get_current_cgroup_id get_current_ancestor_cgroup_id current_task_under_cgroup
    probe_read_user probe_read_user_str probe_read_kernel probe_read_kernel_str
    ringbuf_output ringbuf_reserve ringbuf_submit ringbuf_discard ringbuf_query
    perf_event_read perf_event_read_value snprintf snprintf_btf
"""
MAP_TYPES = """
    ARRAY PERCPU_ARRAY PROG_ARRAY PERF_EVENT_ARRAY CGROUP_ARRAY ARRAY_OF_MAPS QUEUE STACK RINGBUF
    HASH PERCPU_HASH LRU_HASH LRU_PERCPU_HASH HASH_OF_MAPS LPM_TRIE STACK_TRACE
"""
PROGRAM_TYPES = {"tp_btf", "raw_tp", "tp", "uprobe", "perf_event", "socket"}
# The daemon loads these only where its trial finds the helper. The second is called only where
# the kernel's types name it.
TRIED_FIRST = {"perf_event": {"find_vma"}, ".text": {"task_pt_regs"}}
HEADER = Path("/usr/include/linux/bpf.h").read_text()


def output(*command):
    return subprocess.check_output(command, text=True)


class Programs:
    def __init__(self, variant, architecture="x86"):
        path = BUILD / f"obj/bpf/{architecture}/tracer_{variant}.o"
        self.btf = output("bpftool", "btf", "dump", "file", path)
        self.code = output("llvm-objdump", "--disassemble", path)

    def helpers(self):
        """{section: names}. 85 00 is a call to a helper; 85 10, to a function."""
        names = dict(enumerate(re.findall(r"^\tFN\((\w+)", HEADER, re.MULTILINE)))
        parts = re.split(r"^Disassembly of section \??(.*):$", self.code, flags=re.MULTILINE)
        return {
            section: {names.get(int(n), n) for n in re.findall(r"\t85 00 .*call (\w+)", code)}
            for section, code in zip(parts[1::2], parts[2::2], strict=True)
        }

    def map_types(self):
        """A map's `type` is a pointer to an array, whose length is the number."""
        names = re.findall(r"BPF_MAP_TYPE_(\w+),", HEADER.split("enum bpf_map_type {")[1])
        pointers = re.findall(
            r"^\[\d+\] STRUCT '\(anon\)'.*\n\t'type' type_id=(\d+)", self.btf, re.M
        )
        arrays = (self._field(pointer, "type_id") for pointer in pointers)
        return {names[int(self._field(array, "nr_elems"))] for array in arrays}

    def _field(self, type_id, name):
        return re.search(rf"^\[{type_id}\] .*? {name}=(\d+)", self.btf, re.MULTILINE)[1]

    def kernel_functions(self):
        return re.findall(r"FUNC '(\w+)' .*linkage=extern", self.btf)


@pytest.mark.parametrize("architecture", ["x86", "arm64"])
def test_the_portable_programs_need_nothing_that_rhel_8_lacks(architecture):
    programs = Programs("portable", architecture)
    helpers = programs.helpers()
    assert {section.split("/")[0] for section in helpers} - {".text"} <= PROGRAM_TYPES
    for section, used in helpers.items():
        assert used - TRIED_FIRST.get(section, set()) <= set(HELPERS.split()), section
    assert "probe_read_kernel" in helpers["tp_btf/sys_exit"]
    assert {"ARRAY", "HASH"} <= programs.map_types() <= set(MAP_TYPES.split())
    assert programs.kernel_functions() == []


def test_the_modern_programs_would_not_pass():
    assert Programs("modern").kernel_functions()
