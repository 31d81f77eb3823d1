/* All the kernel programs. Built once for each variant; see rules.mk. */
#include "commands.bpf.h"
#include "faults.bpf.h"
#include "regions.bpf.h"

#ifdef VARIANT_PREEMPTIBLE
#include "perf_hooks.bpf.h"
#else
#include "btf_hooks.bpf.h"
#endif

char LICENSE[] SEC("license") = "Dual MIT/GPL";
