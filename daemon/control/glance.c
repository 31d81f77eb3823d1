#include "glance.h"

#include "daemon/kernel/thread_sample.h"
#include "daemon/kernel/wait_calls.h"
#include "daemon/output/ledger.h"
#include "lib/base/deadline.h"

#include <fcntl.h>
#include <sys/param.h>

#define PATIENCE_NS (200 * NS_PER_MS)
#define STUCK_MAX 64 /* of one user's; each holds a thread of ours */
#define THREADS_MAX 32768
/* Whose work is overdue, as deadline.h counts it. It must not count against their recordings. */
#define GLANCING_FOR(uid) ((uid) ^ 1u << 31)

/* A glance that reads memory, and so may never end. */
struct attempt {
    struct attempt *prev, *next;
    uid_t uid;
    pid_t pid;
    uint64_t due_ns;
    struct glance *glance;
    int depth, memory;
    bool wants_identity;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct attempt *attempts;

static char *path_of(const struct thread_look *look)
{
    const struct path_bytes *bytes = &look->site.target.path;
    struct path path;

    if (look->site.object != OBJECT_FILE || !bytes->from_cwd)
        return NULL;
    path_from_components(&path, look->path, bytes->walked, bytes->truncated);
    if (bytes->typed)
        path_follow(&path, look->path + bytes->walked);
    return copy_string(path.text);
}

static void add_thread(int task, pid_t tid, void *argument)
{
    const struct attempt *attempt = argument;
    struct glance *glance = attempt->glance;
    struct proc_status status = {.ids = {tid}};
    struct thread_look look;

    if (glance->count == THREADS_MAX || look_at_thread(task, attempt->memory, &look) ||
        (glance->status.depth && proc_read_status(task, &status)))
        return;
    if (powerof2(glance->count))
        glance->threads = must(
            reallocarray(glance->threads, MAX(2 * glance->count, 1), sizeof(*glance->threads)));
    struct seen_thread *thread = &glance->threads[glance->count++];

    *thread = (struct seen_thread){
        .daemon_tid = tid,
        .tid = status.ids[attempt->depth],
        .own_tid = status.ids[status.depth],
        .state = look.state,
        .flags = look.state == THREAD_SLEEPING ? look.flags : 0,
        .has_user_stack = look.has_user_stack,
        .asleep_for_ns = look.asleep_for_ns,
        .switches = look.switches,
        .thread_pointer = look.thread_pointer,
        .site = look.site,
        .file = path_of(&look),
    };
    memcpy(thread->registers, look.registers, sizeof(thread->registers));
    memcpy(thread->args, look.args, sizeof(thread->args));
    memcpy(thread->name, look.name, sizeof(thread->name) - 1);
    site_put_in_words(&look.site, look.path, &thread->words);
}

static void read_with_memory(void *argument)
{
    struct attempt *attempt = argument;
    struct glance *glance = attempt->glance;
    AUTO_CLOSE int memory = openat(glance->proc, "mem", O_RDONLY | O_CLOEXEC);
    struct identity identity;

    if (attempt->wants_identity && identity_from_proc(&identity, glance->proc)) {
        glance->app = identity.app;
        memcpy(glance->rank, identity.job[JOB_RANK], sizeof(glance->rank));
    }
    attempt->memory = memory;
    proc_each_thread(glance->proc, add_thread, attempt);
}

/* One that is overdue would only be joined by the next, as `top` asks every second. */
static bool begin_attempt(struct attempt *attempt)
{
    LOCKED(&mutex);
    unsigned stuck = 0;

    for (const struct attempt *other = attempts; other; other = other->next)
        if (other->uid == attempt->uid && other->due_ns < now_ns() &&
            (other->pid == attempt->pid || ++stuck == STUCK_MAX))
            return false;
    DL_APPEND(attempts, attempt);
    return true;
}

static void end_attempt(void *argument)
{
    struct attempt *attempt = argument;
    LOCKED(&mutex);

    DL_DELETE(attempts, attempt);
    glance_free(&attempt->glance);
    free(attempt);
}

static struct glance *copy_of(const struct glance *empty)
{
    struct glance *glance = NEW(struct glance);

    *glance = *empty;
    glance->proc = fcntl(empty->proc, F_DUPFD_CLOEXEC, 0);
    return glance;
}

static struct glance *try_with_memory(const struct attempt *plan, const struct glance *empty)
{
    uint64_t time_ns = now_ns();
    struct attempt *attempt = NEW(struct attempt);

    *attempt = *plan;
    if (time_ns >= plan->due_ns || !begin_attempt(attempt)) {
        free(attempt);
        return NULL;
    }
    attempt->glance = copy_of(empty);
    if (!finishes_within(plan->due_ns - time_ns, GLANCING_FOR(plan->uid), read_with_memory,
                         end_attempt, attempt))
        return NULL;
    struct glance *glance = attempt->glance;

    attempt->glance = NULL;
    end_attempt(attempt);
    return glance;
}

struct glance *glance_take(const struct viewer *viewer, int proc, bool wants_identity,
                           uint64_t deadline_ns)
{
    struct glance empty = {.proc = proc};

    if (proc_read_status(proc, &empty.status) ||
        !(empty.pid = viewer_id_of(viewer, proc, &empty.status)))
        return NULL;
    struct attempt plan = {
        .uid = viewer->user.uid,
        .pid = empty.status.tgid,
        .due_ns = MIN(deadline_ns, now_ns() + PATIENCE_NS),
        .depth = viewer->depth,
        .memory = -1,
        .wants_identity = wants_identity,
    };
    struct glance *glance = try_with_memory(&plan, &empty);

    if (!glance) {
        glance = plan.glance = copy_of(&empty);
        glance->is_stuck = true;
        proc_each_thread(proc, add_thread, &plan);
    }
    if (!glance->count)
        glance_free(&glance);
    return glance;
}

void glance_free(struct glance **glance)
{
    if (!*glance)
        return;
    for (size_t i = 0; i < (*glance)->count; i++)
        free((*glance)->threads[i].file);
    free((*glance)->threads);
    close_fd(&(*glance)->proc);
    free(*glance);
    *glance = NULL;
}

bool glance_still_holds(const struct glance *glance, const struct seen_thread *thread, bool may_nap)
{
    AUTO_CLOSE int task = proc_open_thread(glance->proc, thread->daemon_tid);
    struct thread_look look;

    if (thread->state == THREAD_RUNNING || task < 0 || kernel_look(task, -1, &look) ||
        look.state == THREAD_RUNNING)
        return false;
    return look.switches == thread->switches ||
           (may_nap && thread->state == THREAD_SLEEPING &&
            look.registers[STACK_POINTER_WORD] == thread->registers[STACK_POINTER_WORD] &&
            look.registers[PROGRAM_COUNTER_WORD] == thread->registers[PROGRAM_COUNTER_WORD]);
}

static void set_name(json_t *object, const char *key, const char *text)
{
    if (text && *text)
        json_object_set_new(object, key, json_name(text));
}

json_t *glance_describe(const struct glance *glance, const struct seen_thread *thread)
{
    static const char *const states[] = {[THREAD_RUNNING] = "running",
                                         [THREAD_RUNNABLE] = "runnable",
                                         [THREAD_SLEEPING] = "sleeping",
                                         [THREAD_ENDED] = "ended"};
    json_t *json = json_pack("{si si so ss}", "pid", glance->pid, "tid", thread->tid, "name",
                             json_name(thread->name), "state", states[thread->state]);
    enum wait_role role = wait_role_of(thread->site.nr);

    set_name(json, "call", thread->words.call);
    set_name(json, "file", thread->file);
    set_name(json, "object", thread->words.object);
    set_name(json, "peer", thread->words.peer);
    if (thread->site.nr == IN_FAULT && thread->file)
        set_count(json, "offset", thread->site.target.offset);
    if (role == WAITS_ON_ADDRESS)
        set_count(json, "address", thread->site.argument);
    if (role == WAITS_ON_CHILD && (int)thread->site.argument > 0)
        set_count(json, "child", (int)thread->site.argument);
    if (thread->flags & WAIT_UNINTERRUPTIBLE)
        json_object_set_new(json, "uninterruptible", json_true());
    if (thread->flags & WAIT_STOPPED)
        json_object_set_new(json, "stopped", json_true());
    if (thread->asleep_for_ns)
        json_object_set_new(json, "blocked_s",
                            json_real((double)thread->asleep_for_ns / NS_PER_SECOND));
    return json;
}
