/* All the kernel programs. Built once for each variant; see rules.mk. */
#include "bpf/core/commands.bpf.h"
#include "bpf/core/roll_call.bpf.h"
#include "bpf/layers/faults.bpf.h"
#include "bpf/layers/regions.bpf.h"

#ifdef VARIANT_PREEMPTIBLE
#include "bpf/layers/perf_hooks.bpf.h"
#else
#include "bpf/layers/btf_hooks.bpf.h"
#endif

char LICENSE[] SEC("license") = "Dual MIT/GPL";
