#include "mm_features.h"

#include "lib/base/basics.h"

#include <bpf/btf.h>
#include <sys/utsname.h>

/* The count was lost in Linux 5.18, and came back in 6.1.22 and 6.2.9. */
bool kernel_counts_nfs_reads(void)
{
    struct utsname system;

    uname(&system);
    /* Debian's releases all end in .0, and its true one is here. */
    const char *debian = strstr(system.version, "Debian ");
    const char *release = debian ? debian + strlen("Debian ") : system.release;

    return strverscmp(release, "5.18") < 0 ||
           strverscmp(release, starts_with(release, "6.1.") ? "6.1.22" : "6.2.9") >= 0;
}

static bool has_tracepoints, has_locks;

/* Vendors port these back, so only a new release tells. */
static void look_at_kernel(void)
{
    struct utsname system;

    uname(&system);
    if ((has_tracepoints = has_locks = strverscmp(system.release, "6.12") >= 0))
        return;
    struct btf *types = btf__load_vmlinux_btf();
    int id = types ? btf__find_by_name_kind(types, "vm_area_struct", BTF_KIND_STRUCT) : 0;
    const struct btf_type *area = id > 0 ? btf__type_by_id(types, id) : NULL;

    for (int i = 0; area && i < btf_vlen(area); i++)
        has_locks |=
            equals(btf__name_by_offset(types, btf_members(area)[i].name_off), "vm_lock_seq");
    has_tracepoints = types && btf__find_by_name(types, "btf_trace_mm_filemap_map_pages") > 0;
    btf__free(types);
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

bool kernel_traces_file_faults(void)
{
    pthread_once(&once, look_at_kernel);
    return has_tracepoints;
}

bool kernel_locks_each_mapping(void)
{
    pthread_once(&once, look_at_kernel);
    return has_locks;
}
