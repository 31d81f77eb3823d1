#include "refusals.h"

#include "lib/base/hash_table.h"
#include "lib/options/settings.h"

#define WINDOW_SECONDS 5
#define LINES_PER_WINDOW 50

struct window {
    uint64_t uid;
    uint64_t start_ns;
    uint64_t lines, counted;
    UT_hash_handle hh;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct window *windows; /* oldest first */
static bool flush_is_due;

static void log_count(struct window *window)
{
    if (window->counted)
        say("refused: uid %lu, %lu more, too many to list", window->uid, window->counted);
    window->counted = 0;
}

void refusals_flush(void)
{
    LOCKED(&mutex);

    for (struct window *window = windows; window; window = window->hh.next)
        log_count(window);
    flush_is_due = false;
}

static void *flush_later(void *unused)
{
    sleep(WINDOW_SECONDS);
    refusals_flush();
    return unused;
}

static bool earns_a_line(uid_t uid)
{
    LOCKED(&mutex);
    struct window *window;

    while ((window = windows) && now_ns() - window->start_ns > WINDOW_SECONDS * NS_PER_SECOND) {
        log_count(window);
        HASH_DEL(windows, window);
        free(window);
    }
    TABLE_FIND(windows, uid, window);
    if (!window) {
        window = NEW(struct window);
        *window = (struct window){.uid = uid, .start_ns = now_ns()};
        TABLE_ADD(windows, uid, window);
    }
    if (window->lines++ < LINES_PER_WINDOW)
        return true;
    window->counted++;
    flush_is_due = flush_is_due || start_thread("dft-log", flush_later, NULL) == 0;
    return false;
}

static char *describe_target(const struct dft_message *request)
{
    static const char *const kinds[][2] = {
        {"pid", "pid"}, {"cgroup", "cgroup"}, {"id", "recording"}};

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (dft_message_get(request, kinds[i][0]))
            return format_string("%s %.300s", kinds[i][1], dft_message_get(request, kinds[i][0]));
    return copy_string("none given");
}

void refusals_log(uid_t uid, const struct dft_message *request, const struct failure *failure)
{
    if (!earns_a_line(uid))
        return;
    AUTO_FREE char *target = describe_target(request);
    const char *output = dft_message_get(request, "output") ?: dft_message_get(request, "log");

    output = output ?: request_variable(request, "DFTRACER_LOG_FILE");
    /* The uid comes first, so that nothing a client wrote can stand in for it. */
    say("refused: uid %u, request %.20s, target %s, output %.300s: %s", uid,
        dft_message_get(request, "op") ?: "none", target, output ?: "none given", failure->text);
}
