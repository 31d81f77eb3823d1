#include "pending.h"

#include "lib/base/proc.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* What is known of one thread's call, before its files have names. */
struct sighting {
    struct recording *recording;
    name_finder *find_name;
    const struct process_entry *process;
    const struct place *place;
    int proc;
    uint32_t daemon_tid;
    struct call call;
};

/* These files are few, and last no longer than a request. */
static struct allowance own_memory = {.limit = UINT64_MAX};

static const struct process_entry *process_in(const struct thread_entry *thread,
                                              const struct recording *recording)
{
    uint32_t serial = LOAD(thread->process);
    const struct process_entry *process = serial ? kernel_process(serial) : NULL;

    return kernel_runs_in(process, recording->serial) ? process : NULL;
}

bool pending_any_between(const struct recording *recording, uint64_t since_ns, uint64_t until_ns)
{
    const struct thread_entry *thread;

    foreach_thread (thread) {
        if (LOAD(thread->call.state) == STATE_IN_FLIGHT &&
            LOAD(thread->call.start_ns) - since_ns < until_ns - since_ns &&
            process_in(thread, recording))
            return true;
    }
    return false;
}

bool pending_any(const struct recording *recording)
{
    return pending_any_between(recording, 0, LOAD(recording->stop_ns));
}

/* A descriptor or the working directory, as /proc has it; the file system itself is not asked. */
static bool name_from_proc(const struct sighting *sighting, int fd, struct naming *name)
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

/* The file, or the folder that a relative path starts at. */
static bool name_descriptor(const struct sighting *sighting, int fd, uint64_t file_id,
                            struct naming *naming, char fstype[FSTYPE_MAX])
{
    struct recording *recording = sighting->recording;

    if (fd == AT_FDCWD)
        file_id = LOAD(sighting->process->cwd_id);
    /* As for a call that ends, the working directory's own path comes first. */
    if (fd == AT_FDCWD && name_from_proc(sighting, fd, naming) &&
        filter_passes(&recording->filter, naming->path.text, NULL, NULL))
        file_id = NOT_A_FILE;
    if (sighting->find_name(SHARE_OF(sighting->process->shard), file_id, recording->serial, naming,
                            fstype))
        return true;
    if (!name_from_proc(sighting, fd, naming) || (fd >= 0 && is_pipe(sighting, fd)))
        return false;
    path_set(&naming->kernel_path, naming->path.text);
    naming->name.is_lost = file_id == UNANNOUNCED;
    return true;
}

static struct file *name_target(const struct sighting *sighting, struct target_spec spec,
                                uint64_t file_id)
{
    const __u64 *args = sighting->call.args;
    int fd = spec.fd ? (int)args[spec.fd] : AT_FDCWD;
    bool has_path = spec.path && args[spec.path], in_root = has_path && stays_in_root(sighting);
    char typed[PATH_MAX] = "", fstype[FSTYPE_MAX] = "";
    struct naming naming = {};

    if (has_path ? !read_memory(sighting, args[spec.path], typed, sizeof(typed) - 1) : !spec.fd)
        return NULL;
    if ((typed[0] != '/' || in_root) && !name_descriptor(sighting, fd, file_id, &naming, fstype))
        return NULL;
    (in_root ? path_follow_in_root : path_follow)(&naming.kernel_path, typed);
    (in_root ? path_follow_in_root : path_follow)(&naming.path, typed);
    naming.name.path = naming.path.text;
    naming.name.kernel_path = naming.kernel_path.text;
    if (!naming.name.mount_length || typed[0])
        naming.name.mount_length =
            proc_find_mount(sighting->proc, naming.kernel_path.text, fstype, FSTYPE_MAX);
    return file_new(&own_memory, NOT_A_FILE, 0, fstype, &naming.name, 1);
}

static void free_call(struct pending_call *call)
{
    file_drop(&call->targets[0].file);
    file_drop(&call->targets[1].file);
    free(call->identity);
    free(call);
}

static struct identity *identify_silent(const struct sighting *sighting)
{
    struct identity identity;

    return LOAD(sighting->process->unannounced.at[sighting->place - sighting->process->places]) &&
                   identity_from_proc(&identity, sighting->proc)
               ? memcpy(must(malloc(sizeof(identity))), &identity, sizeof(identity))
               : NULL;
}

static void add_call(struct pending_call **calls, const struct sighting *sighting, uint32_t tid)
{
    const struct syscall_row *row = syscall_row(sighting->call.nr);

    if (!row || (row->traits & (TRAIT_FILELESS | TRAIT_OF_PROCESS | TRAIT_CARRIES_AIO)) ||
        sighting->call.start_ns >= LOAD(sighting->recording->stop_ns) ||
        (row->kind == CALL_MMAP && (sighting->call.args[4] & MAP_ANONYMOUS)))
        return;
    struct pending_call *call = NEW(struct pending_call);
    struct call_spec spec = syscall_spec(row);
    uint64_t joined_ns = sighting->place->joined_ns;

    *call = (struct pending_call){
        .process = sighting->process->serial,
        .pid = sighting->process->views[sighting->place->view % VIEWS].pid,
        .tid = tid,
        .daemon_tid = sighting->daemon_tid,
        .row = row,
        .began_earlier = sighting->call.start_ns < joined_ns,
        .start_ns = sighting->call.start_ns < joined_ns ? joined_ns : sighting->call.start_ns,
    };
    memcpy(call->args, &sighting->call.args[1], sizeof(call->args));
    for (int i = 0; i < 2; i++) {
        struct file *file = name_target(sighting, spec.target[i], sighting->call.target[i].file_id);

        call->offsets[i] = sighting->call.target[i].position;
        call->targets[i].file = file;
        call->is_data[i] = file && naming_judge(sighting->recording, file->names, file->fstype) !=
                                       VERDICT_FILTERED;
    }
    bool is_data = call->is_data[0] || call->is_data[1];

    if (is_data)
        call->identity = identify_silent(sighting);
    /* If it has ended or gained privilege meanwhile, what we read was not its owner's to see. */
    if (is_data && kernel_runs_in(sighting->process, sighting->recording->serial) &&
        (sighting->proc < 0 ||
         kernel_vouches_for(sighting->proc, call->process, sighting->recording->serial)))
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

/* The thread's id as the recording's owner sees it, or 0. */
static uint32_t tid_from_proc(const struct sighting *sighting, int task)
{
    int depth = kernel_recording(sighting->recording->serial)->pid_depth;
    struct proc_status status;

    return !proc_read_status(task, &status) && depth <= status.depth ? status.ids[depth] : 0;
}

/* A thread that the hooks have not seen may have been in one call since before the recording. */
static void add_earlier_call(struct pending_call **calls, struct sighting *sighting, int task)
{
    struct call *call = &sighting->call;
    char text[256], *at;

    if (proc_read(task, "syscall", text, sizeof(text)) <= 0 || text[0] < '0' || text[0] > '9' ||
        LOAD(sighting->process->unsupported))
        return;
    *call = (struct call){.nr = strtol(text, &at, 10)};
    for (int i = 1; i <= 6; i++)
        call->args[i] = strtoull(at, &at, 16);
    const struct syscall_row *row = syscall_row(call->nr);
    uint32_t tid = tid_from_proc(sighting, task);

    if (row && (row->traits & TRAIT_TRANSFERS))
        call->target[0].position =
            syscall_spec(row).target[0].offset && (int64_t)call->args[4] != -1
                ? (int64_t)call->args[4]
                : position_from_proc(sighting->proc, call->args[1]);
    if (tid)
        add_call(calls, sighting, tid);
}

/* Returns whether the hooks have the thread in a call. */
static bool copy_seen_call(struct sighting *sighting, const struct thread_entry *thread)
{
    /* One that a signal has stopped waits aside. */
    const struct call *call =
        LOAD(thread->call.state) == STATE_IN_FLIGHT || LOAD(thread->in_handler)
            ? &thread->call
            : &thread->interrupted;

    sighting->call = *call;
    /* The thread runs meanwhile, so the copy may mix two calls, or two users' threads. */
    return sighting->call.state == STATE_IN_FLIGHT && LOAD(call->state) == STATE_IN_FLIGHT &&
           LOAD(call->start_ns) == sighting->call.start_ns &&
           LOAD(thread->process) == sighting->process->serial;
}

static bool has_run_since_joining(const struct sighting *sighting,
                                  const struct thread_entry *thread)
{
    return thread && (int16_t)(LOAD(thread->changes) - sighting->place->changes) >= 0;
}

/* `thread` is NULL if it has no entry, and `task` is -1 if /proc is not to be asked. */
static void add_thread_call(struct pending_call **calls, struct sighting *sighting,
                            const struct thread_entry *thread, int task)
{
    bool has_run = has_run_since_joining(sighting, thread);

    if (thread && copy_seen_call(sighting, thread))
        add_call(calls, sighting,
                 has_run || task < 0 ? thread->tid[sighting->place->view % VIEWS]
                                     : tid_from_proc(sighting, task));
    else if (!has_run && sighting->place->was_running)
        add_earlier_call(calls, sighting, task);
}

struct seen_thread {
    uint64_t daemon_tid;
    const struct thread_entry *entry;
    UT_hash_handle hh;
};

static void add_process_calls(struct pending_call **calls, struct sighting *sighting,
                              struct seen_thread *seen)
{
    int fd = openat(sighting->proc, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
    struct seen_thread *thread;
    char name[16];

    for (pid_t tid; (tid = proc_next_id(tasks));) {
        TABLE_FIND(seen, tid, thread);
        const struct thread_entry *entry = thread ? thread->entry : NULL;

        snprintf(name, sizeof(name), "%d", tid);
        AUTO_CLOSE int task = has_run_since_joining(sighting, entry)
                                  ? -1
                                  : openat(fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        sighting->daemon_tid = tid;
        add_thread_call(calls, sighting, entry, task);
    }
}

/* Returns whether its I/O is recorded. */
static bool sight(struct sighting *sighting, const struct process_entry *process)
{
    int place = kernel_place_of(process, sighting->recording->serial);

    sighting->process = process;
    sighting->place = place < 0 ? NULL : &process->places[place];
    return sighting->place && (LOAD(sighting->place->layers_ever) >> LAYER_POSIX & 1);
}

struct pending_call *pending_list(struct recording *recording, name_finder *find, bool ask_proc)
{
    struct sighting sighting = {.recording = recording, .find_name = find, .proc = -1};
    const struct process_entry *process;
    struct pending_call *calls = NULL;
    struct seen_thread *seen = NULL;
    const struct thread_entry *entry;

    foreach_thread (entry) {
        if (!sight(&sighting, process_in(entry, recording)))
            continue;
        if (!ask_proc) {
            sighting.daemon_tid = entry->daemon_tid;
            add_thread_call(&calls, &sighting, entry, -1);
            continue;
        }
        struct seen_thread *thread = NEW(struct seen_thread);

        *thread = (struct seen_thread){.daemon_tid = entry->daemon_tid, .entry = entry};
        TABLE_ADD(seen, daemon_tid, thread);
    }
    if (!ask_proc)
        return calls;
    foreach_process_of (recording, process, recording->serial) {
        AUTO_CLOSE int proc = kernel_open_process(process, recording->serial);

        sighting.proc = proc;
        if (proc >= 0 && sight(&sighting, process))
            add_process_calls(&calls, &sighting, seen);
    }
    TABLE_FREE(seen);
    return calls;
}

const char *pending_data_path(const struct pending_call *call)
{
    return call->targets[!call->is_data[0]].file->names[0].path;
}

void pending_free(struct pending_call **calls)
{
    struct pending_call *call, *following;

    LL_FOREACH_SAFE (*calls, call, following)
        free_call(call);
    *calls = NULL;
}

void pending_write(struct member *member, void *calls)
{
    for (struct pending_call *call = calls; call; call = call->next) {
        if (call->process != member->process->serial)
            continue;
        unsigned count_argument = syscall_spec(call->row).count;
        const struct call_facts facts = {
            .row = call->row,
            .tid = {call->tid, call->tid},
            .flags = EVENT_UNFINISHED | (call->began_earlier ? EVENT_CLIPPED : 0),
            .start_ns = call->start_ns,
            .end_ns = now_ns(),
            .count = count_argument ? call->args[count_argument - 1] : 0,
            .storage_bytes = -1,
            .args = call->args,
            .targets = call->targets,
            .offsets = {call->offsets[0], call->offsets[1]},
        };

        if (call->identity)
            member_identify(member, call->identity);
        call_deliver(member->process, 1 << member->place, &facts);
    }
}
