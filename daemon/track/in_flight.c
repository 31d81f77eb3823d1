#include "in_flight.h"

#include "daemon/kernel/programs.h"
#include "lib/base/proc.h"
#include "naming.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* What is known of one thread's call, before its files have names. */
struct sighting {
    struct recording *recording;
    struct process_entry *process;
    int proc;
    struct call call;
};

static bool belongs_to(const struct thread_entry *thread, const struct recording *recording)
{
    uint32_t serial = LOAD(thread->process);
    struct process_entry *process = serial ? kernel_process(serial) : NULL;

    return process && process->recording == recording->serial && !LOAD(process->fate);
}

bool in_flight_any(const struct recording *recording)
{
    for (unsigned slot = 0; slot < THREAD_SLOTS; slot++)
        if (LOAD(kernel.threads[slot].call.state) == STATE_IN_FLIGHT &&
            belongs_to(&kernel.threads[slot], recording))
            return true;
    return false;
}

/* A descriptor or the working directory, as /proc has it; the file system itself is not asked. */
static bool name_from_proc(const struct sighting *sighting, int fd, struct file_name *name)
{
    char link[32] = "cwd";

    if (fd != AT_FDCWD)
        snprintf(link, sizeof(link), "fd/%d", fd);
    return proc_read_path(sighting->proc, link, &name->path) &&
           (!starts_with(name->path.text, "/dev/") || path_is_within(name->path.text, "/dev/shm"));
}

static bool is_pipe(const struct sighting *sighting, int fd)
{
    struct statx status;
    char link[32];

    snprintf(link, sizeof(link), "fd/%d", fd);
    /* Asking for nothing, unsynchronised, gives the cached type without a word to the server. */
    return statx(sighting->proc, link, AT_STATX_DONT_SYNC, 0, &status) == 0 &&
           S_ISFIFO(status.stx_mode);
}

static bool read_memory(const struct sighting *sighting, uint64_t address, void *bytes, size_t size)
{
    AUTO_CLOSE int memory = openat(sighting->proc, "mem", O_RDONLY | O_CLOEXEC);

    return pread(memory, bytes, size, address) > 0;
}

static bool stays_in_root(const struct sighting *sighting)
{
    struct open_how how = {};

    return syscall_row(sighting->call.nr)->kind == CALL_OPEN_HOW &&
           read_memory(sighting, sighting->call.args[3], &how, sizeof(how)) &&
           (how.resolve & RESOLVE_IN_ROOT);
}

static bool name_target(const struct sighting *sighting, struct target_spec spec, uint64_t file_id,
                        struct file_name *name)
{
    const __u64 *args = sighting->call.args;
    int fd = spec.fd ? (int)args[spec.fd] : AT_FDCWD;
    bool has_path = spec.path && args[spec.path], in_root = has_path && stays_in_root(sighting);
    char typed[PATH_MAX] = "";

    name->kernel_path.length = name->mount_length = 0;
    name->fstype[0] = '\0';
    name->spelt_as_data = name->name_is_lost = false;
    if (has_path ? !read_memory(sighting, args[spec.path], typed, sizeof(typed) - 1) : !spec.fd)
        return false;
    if (fd == AT_FDCWD)
        file_id = LOAD(sighting->process->cwd_id);
    if (typed[0] != '/' || in_root) {
        /* As for a call that ends, the working directory's own path comes first. */
        if (fd == AT_FDCWD && name_from_proc(sighting, fd, name) &&
            filter_passes(&sighting->recording->filter, name->path.text, NULL, NULL))
            file_id = NOT_A_FILE;
        if (!open_files_find(&sighting->recording->files, file_id, name) &&
            (!name_from_proc(sighting, fd, name) || (fd >= 0 && is_pipe(sighting, fd))))
            return false;
        name->name_is_lost |= file_id == UNANNOUNCED;
    }
    if (!name->kernel_path.length)
        path_set(&name->kernel_path, typed[0] == '/' && !in_root ? "/" : name->path.text);
    (in_root ? path_follow_in_root : path_follow)(&name->kernel_path, typed);
    (in_root ? path_follow_in_root : path_follow)(&name->path, typed);
    if (!name->mount_length || typed[0])
        name->mount_length =
            proc_find_mount(sighting->proc, name->kernel_path.text, name->fstype, FSTYPE_MAX);
    return true;
}

static void free_call(struct stalled_call *call)
{
    for (int i = 0; i < 2; i++) {
        free(call->paths[i]);
        free(call->mounts[i]);
    }
    free(call->identity);
    free(call);
}

static struct identity *identify_silent(const struct sighting *sighting)
{
    struct identity identity;

    return !LOAD(sighting->process->announced) && identity_from_proc(&identity, sighting->proc)
               ? memcpy(must(malloc(sizeof(identity))), &identity, sizeof(identity))
               : NULL;
}

static void add_call(struct stalled_call **calls, const struct sighting *sighting, uint32_t tid)
{
    const struct syscall_row *row = syscall_row(sighting->call.nr);

    if (!row || row->kind >= CALL_SYNC ||
        (row->kind == CALL_MMAP && (sighting->call.args[4] & MAP_ANONYMOUS)))
        return;
    struct stalled_call *call = NEW(struct stalled_call);
    struct call_spec spec = syscall_spec(row);
    struct file_name name;

    *call = (struct stalled_call){
        .process = sighting->process->serial,
        .pid = sighting->process->pid,
        .tid = tid,
        .row = row,
        .began_earlier = sighting->call.flags & EVENT_CLIPPED,
        .start_ns = sighting->call.start_ns,
    };
    memcpy(call->args, &sighting->call.args[1], sizeof(call->args));
    for (int i = 0; i < 2; i++) {
        call->offsets[i] = sighting->call.target[i].position;
        if (name_target(sighting, spec.target[i], sighting->call.target[i].file_id, &name)) {
            call->paths[i] = copy_string(name.path.text);
            call->is_data[i] = naming_judge(sighting->recording, &name) == VERDICT_DATA;
            call->kept_in_doubt |= name.kept_in_doubt;
            if (name.mount_length)
                call->mounts[i] = must(strndup(name.kernel_path.text, name.mount_length));
            memcpy(call->fstypes[i], name.fstype, FSTYPE_MAX);
        }
    }
    bool is_data = call->is_data[0] || call->is_data[1];

    if (is_data)
        call->identity = identify_silent(sighting);
    /* If it has ended or gained privilege meanwhile, what we read was not its owner's to see. */
    if (is_data && !LOAD(sighting->process->fate) &&
        (sighting->proc < 0 || kernel_vouches_for(sighting->proc, call->process)))
        LL_PREPEND(*calls, call);
    else
        free_call(call);
}

static int64_t position_from_proc(int proc, int fd)
{
    char name[32], text[64];

    snprintf(name, sizeof(name), "fdinfo/%d", fd);
    return proc_read(proc, name, text, sizeof(text)) > 5 ? strtoll(text + 4, NULL, 10) : 0;
}

/* A thread that the hooks have never seen may have been in one call since before they came. */
static void add_earlier_call(struct stalled_call **calls, struct sighting *sighting, int task)
{
    struct call *call = &sighting->call;
    struct proc_status status;
    char text[256], *at;

    if (proc_read(task, "syscall", text, sizeof(text)) <= 0 || text[0] < '0' || text[0] > '9' ||
        LOAD(sighting->process->unsupported) || proc_read_status(task, &status))
        return;
    *call = (struct call){.nr = strtol(text, &at, 10),
                          .flags = EVENT_CLIPPED,
                          .start_ns = sighting->process->start_ns};
    for (int i = 1; i <= 6; i++)
        call->args[i] = strtoull(at, &at, 16);
    const struct syscall_row *row = syscall_row(call->nr);
    int depth = sighting->process->pid_level - kernel.shared->daemon_pid_level;

    if (row && (row->kind == CALL_READ || row->kind == CALL_WRITE))
        call->target[0].position =
            syscall_spec(row).target[0].offset && (int64_t)call->args[4] != -1
                ? (int64_t)call->args[4]
                : position_from_proc(sighting->proc, call->args[1]);
    if (depth <= status.depth)
        add_call(calls, sighting, status.ids[depth]);
}

static void add_seen_call(struct stalled_call **calls, struct sighting *sighting,
                          const struct thread_entry *thread)
{
    /* One that a signal has stopped waits aside. */
    const struct call *call =
        LOAD(thread->call.state) == STATE_IN_FLIGHT || LOAD(thread->in_handler)
            ? &thread->call
            : &thread->interrupted;

    sighting->call = *call;
    /* The thread runs meanwhile, so the copy may mix two calls, or two users' threads. */
    if (sighting->call.state == STATE_IN_FLIGHT && LOAD(call->state) == STATE_IN_FLIGHT &&
        LOAD(call->start_ns) == sighting->call.start_ns &&
        LOAD(thread->process) == sighting->process->serial)
        add_call(calls, sighting, thread->tid);
}

struct seen_thread {
    uint64_t daemon_tid;
    const struct thread_entry *entry;
    UT_hash_handle hh;
};

static void add_process_calls(struct stalled_call **calls, struct sighting *sighting,
                              struct seen_thread *seen)
{
    int fd = openat(sighting->proc, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
    struct seen_thread *thread;
    char name[16];

    for (pid_t tid; (tid = proc_next_id(tasks));) {
        TABLE_FIND(seen, tid, thread);
        if (thread) {
            add_seen_call(calls, sighting, thread->entry);
        } else if (sighting->process->was_running) {
            snprintf(name, sizeof(name), "%d", tid);
            AUTO_CLOSE int task = openat(fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

            add_earlier_call(calls, sighting, task);
        }
    }
}

struct stalled_call *in_flight_list(struct recording *recording, bool ask_proc)
{
    struct sighting sighting = {.recording = recording, .proc = -1};
    struct stalled_call *calls = NULL;
    struct seen_thread *seen = NULL;

    for (unsigned slot = 0; slot < THREAD_SLOTS; slot++) {
        if (!belongs_to(&kernel.threads[slot], recording))
            continue;
        if (!ask_proc) {
            sighting.process = kernel_process(kernel.threads[slot].process);
            if (sighting.process)
                add_seen_call(&calls, &sighting, &kernel.threads[slot]);
            continue;
        }
        struct seen_thread *thread = NEW(struct seen_thread);

        thread->entry = &kernel.threads[slot];
        thread->daemon_tid = thread->entry->daemon_tid;
        TABLE_ADD(seen, daemon_tid, thread);
    }
    if (!ask_proc)
        return calls;
    kernel_foreach_process (sighting.process, recording->serial) {
        AUTO_CLOSE int proc = kernel_open_process(sighting.process);

        sighting.proc = proc;
        if (proc >= 0)
            add_process_calls(&calls, &sighting, seen);
    }
    TABLE_FREE(seen);
    return calls;
}

void in_flight_free(struct stalled_call **calls)
{
    struct stalled_call *call, *following;

    LL_FOREACH_SAFE (*calls, call, following)
        free_call(call);
    *calls = NULL;
}

void in_flight_write(struct process *process, void *calls)
{
    for (struct stalled_call *call = calls; call && process->did_io; call = call->next) {
        if (call->process != process->serial)
            continue;
        unsigned count_argument = syscall_spec(call->row).count;
        struct call_event event = {
            .row = call->row,
            .tid = call->tid,
            .flags = EVENT_UNFINISHED | (call->began_earlier ? EVENT_CLIPPED : 0) |
                     (call->kept_in_doubt ? EVENT_FILTER_UNCERTAIN : 0),
            .start_ns = call->start_ns,
            .end_ns = now_ns(),
            .count = count_argument ? call->args[count_argument - 1] : 0,
            .args = call->args,
            .is_data = {call->is_data[0], call->is_data[1]},
            .offsets = {call->offsets[0], call->offsets[1]},
        };

        if (call->identity)
            process_identify(process, call->identity);
        for (int i = 0; i < 2; i++) {
            struct trace *trace = process_trace(process);

            if (call->mounts[i])
                trace_name_mount(trace,
                                 trace_name_file(trace, call->paths[i], strlen(call->paths[i])),
                                 call->mounts[i], call->fstypes[i]);
        }
        calls_write_named(process, &event, call->paths);
    }
}
