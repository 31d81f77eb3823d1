"""Where the time goes that tracing adds to file calls, by perf's samples of the traced loop."""

import re
import tempfile
from collections import Counter

from contenders import LOOP, make_data, require, take_traces
from support.tracer import Service, Tracer
from syscalls import PREAD, SMALL_FILE

# By the kernel's symbols. The first that matches takes a sample.
PARTS = {
    "the kernel's tracepoints": r"bpf_trace_run|trace_syscall_|__bpf_trace_|__traceiter_sys",
    "reading the clock": r"ktime_get_mono_fast|bpf_ktime",
    "the ring": r"ringbuf",
    "helpers that read the kernel": r"probe_read_kernel|from_kernel_nofault",
    "helpers that read the job": r"probe_read_user|from_user_nofault",
    "the table of files": r"htab_|pcpu_freelist|lookup_nulls",
    "walking the path": r"bpf_prog_\w*_walk_",
    "the rest of an open": r"bpf_prog_\w*_(look_up|announce|append|survey|describe)_",
    "finding the thread and file": r"bpf_",
}


def percents(variant, case, passes):
    with (
        Service(variant) as service,
        tempfile.TemporaryDirectory() as folder,
        Tracer(folder, service.socket) as tracer,
    ):
        make_data(tracer)
        perf = (
            "perf",
            "record",
            "--quiet",
            "--event=cpu-clock",
            "--freq=10000",
            "--output=samples",
        )
        tracer.run(*perf, LOOP, case.loop, case.path, passes)
        require(take_traces(tracer)[1], passes * case.events, variant)
        lines = tracer.call("perf", "script", "--input=samples", "--fields=ip,sym").stdout
    symbols = Counter(line.split()[-1] for line in lines.splitlines())
    samples = Counter()
    for symbol, count in symbols.items():
        if part := next((part for part, names in PARTS.items() if re.search(names, symbol)), None):
            samples[part] += count
    return [100 * samples[part] / samples.total() for part in PARTS]


def main():
    columns = {
        f"{case.loop}, {variant}": percents(variant, case, passes)
        for case, passes in ((PREAD, 2_000_000), (SMALL_FILE, 300_000))
        for variant in ("modern", "portable")
    }
    print(f"{'percent of the time added':30}" + "".join(f"{title:>17}" for title in columns))
    for part, *cells in zip(PARTS, *columns.values()):
        print(f"{part:30}" + "".join(f"{cell:17.0f}" for cell in cells))


if __name__ == "__main__":
    main()
