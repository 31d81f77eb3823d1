/* The tracer's first step, which turns away a process that is not recorded, on two kinds of hook.
 */
#include "bpf/core/access.bpf.h"

#include "single_hooks.h"

struct single_state state SEC(".data") = {};

static __always_inline bool is_recorded(void)
{
    return state.recorded[(__u32)current_task()->tgid % SINGLE_INDEX];
}

static __always_inline int enter(void)
{
    if (is_recorded())
        state.entries++;
    return 0;
}

static __always_inline int leave(__s64 result)
{
    if (is_recorded() && (result == MARKED_RESULT || result == -MARKED_RESULT))
        state.marked_exits++;
    return 0;
}

SEC("tp_btf/sys_enter")
int every_enter(void)
{
    return enter();
}

SEC("tp_btf/sys_exit")
int every_exit(__u64 *context)
{
    return leave(context[1]);
}

/* These two are loaded again for each call. */
SEC("fentry/__x64_sys_read")
int single_enter(void)
{
    return enter();
}

SEC("fexit/__x64_sys_read")
int single_exit(__u64 *context)
{
    return leave(context[1]);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
