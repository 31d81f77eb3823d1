#include "programs.h"

#include "job_variables.h"
#include "lib/base/proc.h"
#include "operations.h"
#include "preemption.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <signal.h>
#include <sys/mman.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

struct kernel kernel;

static int command_fd;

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
    bool uses_perf;
} variants[] = {
    {"preemptible", preemptible_object, sizeof(preemptible_object) - 1, true},
    {"modern", modern_object, sizeof(modern_object) - 1, false},
    {"portable", portable_object, sizeof(portable_object) - 1, false},
};

const char *kernel_variant_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(variants); i++)
        if (strcasecmp(name, variants[i].name) == 0)
            return variants[i].name;
    return NULL;
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static struct bpf_map *map_named(const char *name)
{
    return bpf_object__find_map_by_name(kernel.object, name);
}

static struct bpf_program *program_named(const char *name)
{
    return bpf_object__find_program_by_name(kernel.object, name);
}

/* io_uring_short_write came in Linux 6.0, as did the arguments that we expect of the other two. */
static bool aim_at_io_uring(void)
{
    struct bpf_program *submit = program_named("on_uring_submit");

    if (bpf_program__type(submit) == BPF_PROG_TYPE_TRACEPOINT)
        return perf_tracepoint_exists("io_uring/io_uring_submit_req");
    return !bpf_program__set_attach_target(submit, 0, "io_uring_short_write") &&
           (!bpf_program__set_attach_target(submit, 0, "io_uring_submit_req") ||
            !bpf_program__set_attach_target(submit, 0, "io_uring_submit_sqe"));
}

static void choose_optional_programs(bool wanted)
{
    struct bpf_program *program;

    kernel.covers_io_uring = wanted && aim_at_io_uring();
    kernel.covers_faults =
        wanted && libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_find_vma, NULL) > 0;
    bpf_object__for_each_program(program, kernel.object)
    {
        if (starts_with(bpf_program__name(program), "on_uring"))
            bpf_program__set_autoload(program, kernel.covers_io_uring);
        if (ends_with(bpf_program__name(program), "_fault"))
            bpf_program__set_autoload(program, kernel.covers_faults);
    }
}

static int load_variant(const struct variant *variant, const struct load_settings *settings,
                        int rings_fd, bool with_optional)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "dftracer");

    kernel.object = bpf_object__open_mem(variant->bytes, variant->size, &options);
    if (!kernel.object)
        return -errno;
    choose_optional_programs(with_optional);
    kernel.tally_count = libbpf_num_possible_cpus() << TALLY_BITS;
    bpf_map__set_max_entries(map_named("tallies"), kernel.tally_count);
    int result =
        bpf_map__set_initial_value(map_named(".rodata.settings"), settings, sizeof(*settings));

    result = result ?: bpf_map__reuse_fd(map_named("rings"), rings_fd);
    result = result ?: bpf_object__load(kernel.object);
    if (result)
        bpf_object__close(kernel.object);
    else
        kernel.variant = variant->name;
    return result;
}

static void *map_memory(const char *name, size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map_named(name)), 0);

    return must(memory == MAP_FAILED ? NULL : memory);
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
    job_variables_fill(settings->job_variables);
    for (unsigned nr = 0; nr < MAX_SYSCALLS; nr++)
        if (syscall_row(nr))
            settings->calls[nr] = syscall_spec(syscall_row(nr));
    for (unsigned via = 0; via < VIAS; via++)
        for (unsigned opcode = 0; opcode < MAX_OPCODES; opcode++)
            if (operation_row(via, opcode))
                settings->operations[via][opcode] = operation_spec(operation_row(via, opcode));
}

static int load_first_accepted(const char *variant, const struct load_settings *settings,
                               int rings_fd)
{
    bool needs_perf =
        !variant && kernel_preempts_hooks() && perf_tracepoint_exists("raw_syscalls/sys_enter");
    int result = -EINVAL;

    /* A kernel whose io_uring we cannot read should still get its syscalls traced. */
    for (int with_optional = true; with_optional >= 0; with_optional--)
        for (size_t i = 0; i < ARRAY_SIZE(variants) && result; i++)
            if (variant ? equals(variant, variants[i].name) : needs_perf || !variants[i].uses_perf)
                result = load_variant(&variants[i], settings, rings_fd, with_optional);
    return result;
}

int kernel_load(const char *variant, unsigned shard_count, size_t ring_size,
                struct failure *failure)
{
    struct load_settings settings = {
        .ring_size = ring_size, .shard_count = shard_count, .page_size = getpagesize()};
    struct ring_maker makers[MAX_SHARDS];

    /* libbpf would otherwise settle for a vmlinux file, which tracepoints cannot use. */
    if (access(KERNEL_BTF, R_OK))
        return explain_refusal(errno, "", failure);
    libbpf_set_print(strcasecmp(getenv("DFTRACER_LOG_LEVEL") ?: "", "DEBUG") ? NULL : print_libbpf);
    fill_settings(&settings);
    AUTO_CLOSE int rings_fd = ring_table_create(MAX_SHARDS);

    if (rings_fd < 0)
        return explain_refusal(-rings_fd, "portable", failure);
    for (unsigned i = 0; i < shard_count; i++)
        ring_begin_making(&makers[i], &kernel.rings[i], ring_size, rings_fd, i);
    int result = load_first_accepted(variant, &settings, rings_fd), ring_result = 0;

    for (unsigned i = 0; i < shard_count; i++)
        ring_result = ring_finish_making(&makers[i]) ?: ring_result;
    if (ring_result == -ENOMEM)
        return fail(failure, ENOMEM, "no memory for %u rings of %zu KiB; lower the ring size",
                    shard_count, ring_size >> 10);
    if (result || ring_result)
        return explain_refusal(-(result ?: ring_result), variant ?: "portable", failure);
    kernel.shard_count = shard_count;
    kernel.shared = map_memory(".data.shared", sizeof(struct shared_state));
    kernel.processes = map_memory("processes", PROCESS_SLOTS * sizeof(struct process_entry));
    kernel.threads = map_memory("threads", THREAD_SLOTS * sizeof(struct thread_entry));
    kernel.tallies = map_memory("tallies", kernel.tally_count * sizeof(struct tally));
    command_fd = bpf_program__fd(program_named("run_command"));
    /* Any command tells the programs who we are, and shows that the kernel can run them. */
    result = kernel_command(COMMAND_RELEASE_THREAD, 0, 0);
    return result ? explain_refusal(-result, kernel.variant, failure) : 0;
}

static int run_command(enum command command, uint64_t first, uint64_t second, uint64_t third)
{
    uint64_t arguments[] = {command, first, second, third};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

    return bpf_prog_test_run_opts(command_fd, &run) ?: (int)run.retval;
}

int kernel_command(enum command command, uint64_t subject, uint64_t recording)
{
    return run_command(command, subject, recording, 0);
}

bool kernel_vouches_for(int proc, uint32_t serial)
{
    return proc >= 0 && kernel_command(COMMAND_FIND, proc, 0) == (int)serial;
}

int kernel_open_process(const struct process_entry *entry)
{
    AUTO_CLOSE int proc = proc_open(entry->daemon_pid);

    return kernel_vouches_for(proc, entry->serial) ? take_fd(&proc) : -ESRCH;
}

/* One key ahead, since a walk from a deleted key begins again. */
static void each_key(const char *map, void (*visit)(const void *key, uint32_t recording),
                     uint32_t recording)
{
    int fd = bpf_map__fd(map_named(map));
    struct file_key key, next; /* the largest */

    for (int ended = bpf_map_get_next_key(fd, NULL, &next); !ended;) {
        key = next;
        ended = bpf_map_get_next_key(fd, &key, &next);
        visit(&key, recording);
    }
}

static bool is_unused(pid_t pid)
{
    return kill(pid, 0) && errno == ESRCH;
}

static void bury_if_gone(uint32_t host_pid, pid_t pid)
{
    uint64_t look_ns = now_ns();
    AUTO_CLOSE int proc = proc_open(pid);

    if (proc >= 0 || is_unused(pid))
        run_command(COMMAND_BURY, host_pid, look_ns, proc);
}

static void sweep_detour(const void *key, uint32_t unused)
{
    uint32_t host_pid = *(const uint32_t *)key;
    int pid = kernel_command(COMMAND_FIND_DETOUR, host_pid, unused);

    if (pid > 0)
        bury_if_gone(host_pid, pid);
}

void kernel_sweep(void)
{
    for (unsigned slot = 0; slot < PROCESS_SLOTS; slot++) {
        const struct process_entry *entry = &kernel.processes[slot];
        const struct thread_entry *thread = &kernel.threads[slot];

        if (LOAD(kernel.shared->slot_owner[slot]) && !LOAD(entry->fate))
            bury_if_gone(entry->host_pid, entry->daemon_pid);
        if (LOAD(thread->process) && is_unused(thread->daemon_tid))
            kernel_command(COMMAND_RELEASE_THREAD, thread->host_tid, 0);
    }
    each_key("detours", sweep_detour, 0);
}

bool kernel_holds_file(uint32_t recording, uint64_t address, uint64_t id)
{
    return run_command(COMMAND_CHECK_FILE, address, recording, id) > 0;
}

void kernel_forget_file(uint32_t recording, uint64_t address)
{
    kernel_command(COMMAND_FORGET_FILE, address, recording);
}

static void forget_file(const void *key, uint32_t recording)
{
    const struct file_key *file = key;

    if (file->recording == recording)
        kernel_forget_file(recording, file->address);
}

void kernel_forget_files(uint32_t recording)
{
    if (LOAD(kernel_recording(recording)->files))
        each_key("files", forget_file, recording);
}

static void forget_detour(const void *key, uint32_t recording)
{
    kernel_command(COMMAND_END_DETOUR, *(const uint32_t *)key, recording);
}

void kernel_forget_detours(uint32_t recording)
{
    if (LOAD(kernel_recording(recording)->detours))
        each_key("detours", forget_detour, recording);
}

struct process_entry *kernel_process(uint32_t serial)
{
    struct process_entry *entry = &kernel.processes[PROCESS_SLOT(serial)];
    bool taken = LOAD(kernel.shared->slot_owner[PROCESS_SLOT(serial)]);

    return taken && LOAD(entry->serial) == serial ? entry : NULL;
}

struct process_entry *kernel_next_process(uint32_t recording, unsigned *slot)
{
    static const __u8 all_free[64];

    for (; *slot < PROCESS_SLOTS; ++*slot) {
        const __u8 *owner = &kernel.shared->slot_owner[*slot];

        /* Every recording walks the table at each tick, and it is mostly empty. */
        if (*slot % sizeof(all_free) == 0 && !memcmp(owner, all_free, sizeof(all_free)))
            *slot += sizeof(all_free) - 1;
        else if (LOAD(*owner) && LOAD(kernel.processes[*slot].recording) == recording)
            return &kernel.processes[*slot];
    }
    return NULL;
}

bool kernel_any_process_runs(uint32_t recording)
{
    struct process_entry *entry;

    kernel_foreach_process (entry, recording)
        if (!LOAD(entry->fate))
            return true;
    return false;
}
