#include "job_stacks.h"

#include "cgroup.h"
#include "daemon/kernel/look.h"
#include "enrol.h"
#include "family.h"
#include "lib/base/values.h"
#include "lock_holders.h"
#include "portrait.h"
#include "thread_regions.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/wait.h>

#define TIMEOUT_NS (800 * NS_PER_MS)
#define TIMEOUT_MAX_NS (30 * NS_PER_SECOND)
#define HOLDER_GRACE_NS (100 * NS_PER_MS) /* a lock's holder matters more than the last stacks */
#define REQUESTS_MAX 4                    /* of one user at a time */
#define EXEC_TRIES 3
#define THREADS_MAX 32768
#define TEXT_MAX (8 << 20) /* of stacks and paths; the reply has room for them escaped */
#define EXIT_CODE_FIELD 52 /* of /proc/PID/stat */

struct inquiry {
    struct inquiry *prev, *next;
    struct viewer viewer;
    uint64_t deadline_ns;
    bool is_of_batch_job;
    struct family family;
    struct live_stacks *live;
    struct lock_holders holders;
    json_t *threads, *warnings;
    size_t text_size;
    unsigned denied, stuck, late;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct inquiry *inquiries;

static bool begin_inquiry(struct inquiry *inquiry)
{
    LOCKED(&mutex);
    unsigned own = 0;

    for (const struct inquiry *other = inquiries; other; other = other->next)
        own += other->viewer.user.uid == inquiry->viewer.user.uid;
    if (own >= REQUESTS_MAX && !inquiry->viewer.user.privileged)
        return false;
    DL_APPEND(inquiries, inquiry);
    return true;
}

static void end_inquiry(struct inquiry *inquiry)
{
    LOCKED(&mutex);

    DL_DELETE(inquiries, inquiry);
}

static void warn(struct inquiry *inquiry, char *text)
{
    json_array_append_new(inquiry->warnings, json_name(text));
    free(text);
}

/* The kernel gives 0 to whoever may not know. */
static int read_exit_code(void *proc)
{
    char text[2048];
    const char *at =
        proc_read(*(int *)proc, "stat", text, sizeof(text)) > 0 ? strrchr(text, ')') : NULL;

    for (int field = 2; at && field < EXIT_CODE_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? (int)strtol(at, NULL, 10) : 0;
}

static void add_ending(const struct viewer *viewer, int proc, json_t *description)
{
    int code = act_as(&viewer->user, read_exit_code, &proc);

    if (code > 0)
        set_count(description, WIFSIGNALED(code) ? "signal" : "status",
                  WIFSIGNALED(code) ? WTERMSIG(code) : WEXITSTATUS(code));
}

static void add_thread(struct inquiry *inquiry, const struct portrait *portrait, pid_t ppid,
                       const struct likeness *likeness, const json_t *in_regions)
{
    const struct glance *first = portrait->glances[0];
    json_t *json = glance_describe(first, likeness->thread);
    const char *stack = inquiry->text_size < TEXT_MAX ? likeness->live.stack : NULL;
    pid_t gil_holder = portrait_gil_holder(portrait, likeness);

    inquiry->text_size += strlen(stack ?: "") + strlen(likeness->thread->file ?: "");
    inquiry->late += !stack && likeness->thread->has_user_stack && now_ns() >= inquiry->deadline_ns;
    set_count(json, "ppid", ppid);
    json_object_set_new(json, "stack", json_name(stack ?: ""));
    if (stack && likeness->live.is_cut)
        json_object_set_new(json, "stack_cut", json_true());
    if (gil_holder)
        set_count(json, "gil_holder", gil_holder);
    json_t *regions = thread_regions_find(in_regions, likeness->thread->own_tid);

    if (regions)
        json_object_set(json, "regions", regions);
    if (*first->app.text)
        json_object_set_new(json, "app", json_name(first->app.text));
    if (*first->rank)
        json_object_set_new(json, "rank", json_name(first->rank));
    if (likeness->thread->state == THREAD_ENDED && first->count == 1)
        add_ending(&inquiry->viewer, first->proc, json);
    lock_holders_name(&inquiry->holders, &inquiry->viewer, first, likeness->thread,
                      inquiry->deadline_ns + HOLDER_GRACE_NS, json);
    json_array_append_new(inquiry->threads, json);
}

/* Anyone may see a zombie, which is all that is left of a worker that died. */
static bool may_show(const struct inquiry *inquiry, int proc)
{
    struct proc_status status;
    char link[8];

    return viewer_may_trace(&inquiry->viewer, proc) ||
           (!proc_read_status(proc, &status) && status.euid == inquiry->viewer.user.uid &&
            status.is_dead && proc_read_link(proc, "ns/mnt", link, sizeof(link)) == -ENOENT);
}

/* Every batch job holds some of Slurm's own, which are not worth a warning. */
static void leave_out(struct inquiry *inquiry, int proc)
{
    struct proc_status status;

    inquiry->denied += !proc_read_status(proc, &status) && !status.is_dead &&
                       (status.euid || !inquiry->is_of_batch_job);
}

static uint32_t exec_id_of(int proc)
{
    struct thread_look look;

    return kernel_look(proc, -1, &look) ? 0 : look.exec_id;
}

/* Returns false if it has run another program meanwhile, which may have been a privileged one. */
static bool try_process(struct inquiry *inquiry, int proc)
{
    uint32_t exec_id = exec_id_of(proc);
    const struct viewer *viewer = &inquiry->viewer;
    CLEANUP(portrait_free) struct portrait portrait = {};

    if (may_show(inquiry, proc) &&
        !portrait_take(&portrait, viewer, proc, inquiry->live, inquiry->deadline_ns))
        return true;
    json_auto_t *in_regions = portrait.count ? thread_regions_of_process(proc) : NULL;

    if (!portrait.count || !may_show(inquiry, proc)) {
        leave_out(inquiry, proc);
        return true;
    }
    if (exec_id_of(proc) != exec_id)
        return false;
    const struct glance *first = portrait.glances[0];
    pid_t ppid = viewer_translate(viewer, first->status.ppid);

    for (size_t i = 0; i < portrait.count; i++)
        add_thread(inquiry, &portrait, ppid, &portrait.likenesses[i], in_regions);
    inquiry->stuck += first->is_stuck && now_ns() < inquiry->deadline_ns;
    if (portrait.note)
        warn(inquiry, format_string("process %d: %s", first->pid, portrait.note));
    return true;
}

static void add_process(struct inquiry *inquiry, int proc)
{
    for (int tries = 0; tries < EXEC_TRIES; tries++)
        if (try_process(inquiry, proc))
            return;
    leave_out(inquiry, proc);
}

static int find_family(struct request *request, struct family *family)
{
    const char *pid = dft_message_get(request->fields, "pid");
    const char *cgroup = dft_message_get(request->fields, "cgroup");

    if (!pid == !cgroup)
        return fail(request->failure, EINVAL, "stacks needs either a pid or a cgroup");
    AUTO_CLOSE int target = pid ? caller_open_process(request->caller, pid, request->failure)
                                : cgroup_open(request->caller, cgroup, request->failure);
    int result = target < 0 ? target : pid ? enrol_check_target(target, request->failure) : 0;

    family->asker = request->caller->status.tgid;
    if (!result && pid)
        family_add_tree(family, target);
    else if (!result && family_add_cgroup(family, target))
        return fail(request->failure, EPERM,
                    "a mount inside the cgroup hides its processes; unmount that, or use --pid");
    return result;
}

static void add_warnings(struct inquiry *inquiry, bool is_cut)
{
    if (is_cut)
        warn(inquiry, copy_string("the job is too large to show whole; give a pid within it"));
    if (inquiry->denied)
        warn(inquiry,
             format_string("left out %u processes that you may not trace", inquiry->denied));
    if (inquiry->stuck)
        warn(inquiry, format_string("the memory of %u processes does not answer, so they may lack "
                                    "paths and frames",
                                    inquiry->stuck));
    if (inquiry->late)
        warn(inquiry, format_string("time ran out before the stacks of %u threads; give a longer "
                                    "--timeout",
                                    inquiry->late));
}

static int inquire(struct request *request, struct inquiry *inquiry)
{
    struct family *family = &inquiry->family;
    char host[HOST_NAME_MAX + 1] = "";
    size_t done = 0;
    int result = find_family(request, family);

    if (result)
        return result;
    gethostname(host, sizeof(host) - 1);
    json_auto_t *answer =
        json_pack("{so sf so so}", "host", json_name(host), "time",
                  (double)clock_ns(CLOCK_REALTIME) / NS_PER_SECOND, "threads",
                  inquiry->threads = json_array(), "warnings", inquiry->warnings = json_array());

    inquiry->live = live_stacks_open(inquiry->deadline_ns);
    while (done < family->count && json_array_size(inquiry->threads) < THREADS_MAX &&
           inquiry->text_size < TEXT_MAX)
        add_process(inquiry, family->procs[done++]);
    live_stacks_close(inquiry->live);
    add_warnings(inquiry, family->is_cut || done < family->count || inquiry->text_size >= TEXT_MAX);
    AUTO_FREE char *text = must(json_dumps(answer, JSON_COMPACT | JSON_REAL_PRECISION(15)));

    dft_message_add(request->reply, "stacks", text);
    return 0;
}

int job_stacks_answer(struct request *request)
{
    const char *timeout = dft_message_get(request->fields, "timeout");
    uint64_t timeout_ns = TIMEOUT_NS;

    if (timeout &&
        (parse_duration(timeout, &timeout_ns) || !timeout_ns || timeout_ns > TIMEOUT_MAX_NS))
        return fail(request->failure, EINVAL, "the timeout must be a time of at most 30 s");
    /* This loads it, before the clock starts. */
    if (kernel_look(-1, -1, &(struct thread_look){}) == -EOPNOTSUPP)
        return fail(request->failure, EOPNOTSUPP,
                    "this kernel refuses the program that looks at threads; see `dftracerd check`");
    AUTO_FREE struct inquiry *inquiry = NEW(struct inquiry);

    inquiry->viewer = viewer_of(request->caller);
    inquiry->deadline_ns = now_ns() + timeout_ns;
    inquiry->is_of_batch_job = dft_message_get(request->fields, "job");
    if (!begin_inquiry(inquiry))
        return fail(request->failure, EUSERS,
                    "you have reached the limit of %d requests for stacks at a time; try again",
                    REQUESTS_MAX);
    int result = inquire(request, inquiry);

    family_close(&inquiry->family);
    lock_holders_free(&inquiry->holders);
    end_inquiry(inquiry);
    return result;
}
