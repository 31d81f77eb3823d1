#include "programs.h"

#include "job_variables.h"
#include "large_tables.h"
#include "loader.h"
#include "mm_features.h"
#include "operations.h"
#include "preemption.h"
#include "ring.h"
#include "stand_in.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/utsname.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

#define PROGRAMS_MAX 32

/* Of the core, but loaded by those who need them, so that a refusal is theirs to judge. */
static const char *const late_programs[] = {"on_cgroup_attach", "on_region", "roll_call", NULL};

static struct bpf_object *object;
static const char *loaded_variant;
static int command_fd;
static struct failure absence;

static const char modern_object[] __attribute__((aligned(8))) =
#include <tracer_modern.inc>
    ;
static const char portable_object[] __attribute__((aligned(8))) =
#include <tracer_portable.inc>
    ;
static const char preemptible_object[] __attribute__((aligned(8))) =
#include <tracer_preemptible.inc>
    ;

static const struct variant {
    const char *name, *bytes;
    size_t size;
    bool uses_perf, casts;
} variants[] = {
    {"preemptible", preemptible_object, sizeof(preemptible_object) - 1, true, true},
    {"modern", modern_object, sizeof(modern_object) - 1, false, true},
    {"portable", portable_object, sizeof(portable_object) - 1, false, false},
};

const char *programs_variant_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(variants); i++)
        if (strcasecmp(name, variants[i].name) == 0)
            return variants[i].name;
    return NULL;
}

static struct bpf_map *map_named(const char *name)
{
    return bpf_object__find_map_by_name(object, name);
}

struct bpf_program *program_named(const char *name)
{
    return bpf_object__find_program_by_name(object, name);
}

struct bpf_program *programs_next(struct bpf_program *previous)
{
    return object ? bpf_object__next_program(object, previous) : NULL;
}

const char *programs_variant(void)
{
    return loaded_variant;
}

unsigned programs_tally_count(void)
{
    return libbpf_num_possible_cpus() << TALLY_BITS;
}

struct attempt {
    const struct variant *variant;
    struct load_settings settings;
    struct program_group *groups;
    size_t group_count;
};

static bool is_among(const struct bpf_program *program, const char *const *names)
{
    while (names && *names && !equals(*names, bpf_program__name(program)))
        names++;
    return names && *names;
}

static struct program_group *group_of(const struct attempt *attempt,
                                      const struct bpf_program *program)
{
    for (size_t i = 0; i < attempt->group_count; i++)
        if (is_among(program, attempt->groups[i].names))
            return &attempt->groups[i];
    return NULL;
}

static int choose_programs(const struct attempt *attempt)
{
    int result = 0;

    for (size_t i = 0; i < attempt->group_count; i++) {
        struct program_group *group = &attempt->groups[i];

        group->is_usable = !group->is_supported || group->is_supported();
        for (const char *const *name = group->names; name && *name; name++)
            group->is_usable = group->is_usable && !loader_aim(program_named(*name));
        for (const char *const *name = group->names; name && *name; name++)
            bpf_program__set_autoload(program_named(*name), group->is_usable);
    }
    for (struct bpf_program *program = NULL; !result && (program = programs_next(program));)
        if (bpf_program__autoload(program) && !group_of(attempt, program))
            result = loader_aim(program);
    return result;
}

/* A group that is refused takes no other with it, unless the attempt is for the `whole`. */
static int verify(const struct attempt *attempt, bool whole)
{
    struct bpf_program *programs[PROGRAMS_MAX];
    size_t count = 0;

    for (struct bpf_program *program = NULL; (program = programs_next(program));) {
        const struct program_group *group = group_of(attempt, program);

        if (count == PROGRAMS_MAX)
            return -E2BIG;
        if (bpf_program__autoload(program) &&
            !(group ? group->is_late : is_among(program, late_programs)))
            programs[count++] = program;
    }
    loader_verify(programs, count);
    for (size_t i = 0; i < count; i++) {
        struct program_group *group = group_of(attempt, programs[i]);
        int result = loader_require(programs[i]);

        if (!result)
            continue;
        if (!group || whole)
            return result;
        group->is_usable = false;
        for (const char *const *name = group->names; *name; name++)
            loader_discard(program_named(*name));
    }
    return 0;
}

static int try_load(const struct attempt *attempt, bool whole)
{
    loader_close(object);
    if (!(object = loader_open("dftracer", attempt->variant->bytes, attempt->variant->size)))
        return -errno;
    bpf_map__set_max_entries(map_named("tallies"), programs_tally_count());
    struct large_tables *tables = large_tables_begin(object);
    int result = bpf_map__set_initial_value(map_named(".rodata.settings"), &attempt->settings,
                                            sizeof(attempt->settings));

    result = result ?: bpf_map__reuse_fd(map_named("rings"), ring_table());
    result = result ?: choose_programs(attempt);
    result = large_tables_finish(tables, result ?: loader_relocate(object));
    return result ?: verify(attempt, whole);
}

/* Asked first, since the verifier would say no only after the tables have been made. */
static bool kernel_can_cast(void)
{
    struct utsname system;

    uname(&system);
    if (strverscmp(system.release, "6.2") >= 0)
        return true;
    struct btf *types = btf__load_vmlinux_btf(); /* vendors port it back */
    bool found = types && btf__find_by_name_kind(types, "bpf_rdonly_cast", BTF_KIND_FUNC) > 0;

    btf__free(types);
    return found;
}

static int load_first_accepted(const char *name, struct attempt *attempt)
{
    bool needs_perf =
        !name && kernel_preempts_hooks() && perf_tracepoint_exists("raw_syscalls/sys_enter");
    bool can_cast = name || kernel_can_cast();
    int result = -EINVAL;

    for (int whole = true; whole >= 0; whole--) {
        for (size_t i = 0; i < ARRAY_SIZE(variants) && result; i++) {
            const struct variant *variant = attempt->variant = &variants[i];

            if (name ? !equals(name, variant->name)
                     : (variant->uses_perf && !needs_perf) || (variant->casts && !can_cast))
                continue;
            loaded_variant = variant->name;
            /* Hooks that are not skipped matter more than any one layer. */
            result = try_load(attempt, whole && !name && !variant->uses_perf);
        }
    }
    return result;
}

static int explain_refusal(int error, const char *variant, struct failure *failure)
{
    if (error == EPERM && geteuid() != 0)
        return fail(failure, EPERM,
                    "loading eBPF programs needs root; run this with sudo, or ask "
                    "your administrator to start the dftracerd service");
    if (error == EPERM)
        return fail(failure, EPERM,
                    "the kernel does not let this process load eBPF programs; it "
                    "needs CAP_BPF and CAP_PERFMON (in a container, --privileged)");
    if (access(KERNEL_BTF, R_OK))
        return fail(failure, EOPNOTSUPP,
                    "this kernel has no BTF (" KERNEL_BTF " is missing); boot "
                    "one built with CONFIG_DEBUG_INFO_BTF=y");
    return fail(failure, EOPNOTSUPP,
                "the kernel refused the %s programs: %s; see `dftracer-ctl doctor`, and "
                "DFTRACER_LOG_LEVEL=DEBUG dftracerd check for the verifier's words",
                variant, strerror(error));
}

static void fill_settings(struct load_settings *settings)
{
    settings->page_size = getpagesize();
    if (getrandom(&settings->slot_key, sizeof(settings->slot_key), GRND_NONBLOCK) < 0)
        settings->slot_key = now_ns();
    settings->slot_key |= 1;
    settings->nfs_counts_reads = kernel_counts_nfs_reads();
    job_variables_fill(settings->job_variables);
    for (unsigned nr = 0; nr < MAX_SYSCALLS; nr++)
        if (syscall_row(nr))
            settings->calls[nr] = syscall_spec(syscall_row(nr));
    for (unsigned via = 0; via < VIAS; via++)
        for (unsigned opcode = 0; opcode < MAX_OPCODES; opcode++)
            if (operation_row(via, opcode))
                settings->operations[via][opcode] = operation_spec(operation_row(via, opcode));
}

int programs_load(const char *variant, struct program_group *groups, size_t group_count,
                  struct failure *failure)
{
    struct attempt attempt = {.groups = groups, .group_count = group_count};

    /* libbpf would otherwise settle for a vmlinux file, which tracepoints cannot use. */
    if (access(KERNEL_BTF, R_OK))
        return explain_refusal(errno, "", failure);
    fill_settings(&attempt.settings);
    int result = ring_table() < 0 ? ring_table() : load_first_accepted(variant, &attempt);

    if (result)
        return explain_refusal(-result, variant ?: "portable", failure);
    command_fd = bpf_program__fd(program_named("run_command"));
    /* Any command tells the programs who we are, and shows that the kernel can run them. */
    result = programs_run(COMMAND_RELEASE_THREAD, 0, 0, 0);
    return result ? explain_refusal(-result, loaded_variant, failure) : 0;
}

int programs_load_late(struct failure *failure)
{
    int result = 0;

    for (const char *const *name = late_programs; *name && !result; name++)
        result = loader_require(program_named(*name));
    return result ? explain_refusal(-result, loaded_variant, failure) : 0;
}

void programs_do_without(const struct failure *reason)
{
    loader_close(object);
    object = NULL;
    loaded_variant = "none";
    absence = *reason;
}

const struct failure *programs_absence(void)
{
    return absence.error ? &absence : NULL;
}

int programs_table_fd(const char *name)
{
    return object ? bpf_object__find_map_fd_by_name(object, name) : -ENOENT;
}

void *map_table(int fd, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    return must(memory == MAP_FAILED ? NULL : memory);
}

void *programs_map_table(const char *name, size_t size)
{
    return programs_absence() ? stand_in_map_table(name, size)
                              : map_table(programs_table_fd(name), size);
}

int run_program(int fd, const uint64_t words[COMMAND_WORDS])
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = words,
                .ctx_size_in = COMMAND_WORDS * sizeof(*words));

    return bpf_prog_test_run_opts(fd, &run) ?: (int)run.retval;
}

int programs_run(enum command command, uint64_t first, uint64_t second, uint64_t third)
{
    if (programs_absence())
        return stand_in_run(command, first, second, third);
    return run_program(command_fd, (uint64_t[]){command, first, second, third});
}
