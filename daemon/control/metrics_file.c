#include "metrics_file.h"

#include "config.h"
#include "daemon/kernel/hooks.h"
#include "daemon/meters/exposition.h"
#include "daemon/meters/meters.h"
#include "quotas.h"
#include "sessions.h"
#include "stalls.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* held while the file is written */
static bool is_running;

static uint64_t cpu_ns(int who)
{
    struct rusage usage = {};

    getrusage(who, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SECOND +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

/* The folder may be the collector's user's, so a file that is there is never opened. */
static int write_draft(const char *draft)
{
    const struct own_figures own = {sessions_count(), sessions_lost_events(), hooks_skipped(),
                                    cpu_ns(RUSAGE_SELF) + cpu_ns(RUSAGE_CHILDREN),
                                    quotas_resident_bytes()};

    unlink(draft);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

    if (fd < 0)
        return -errno;
    FILE *out = must(fdopen(fd, "w"));

    fchmod(fd, 0644);
    exposition_write(out, &own);
    int error = fflush(out) || ferror(out) ? errno ?: EIO : 0;

    return fclose(out) ? -errno : -error;
}

static int replace_file(struct failure *failure)
{
    AUTO_FREE char *draft = format_string("%s.draft", config.metrics_file); /* no .prom */
    int result = write_draft(draft) ?: rename(draft, config.metrics_file) ? -errno : 0;

    if (!result)
        return 0;
    unlink(draft);
    return fail(failure, EINVAL, "cannot write the metrics file %s: %s; %s", config.metrics_file,
                strerror(-result),
                result == -EROFS ? "under systemd, add its folder to the unit's ReadWritePaths"
                                 : "check its folder, or choose another --metrics-file");
}

static void *keep_writing(void *argument __attribute__((unused)))
{
    for (bool has_failed = false;;) {
        struct failure failure;

        usleep(config.metrics_interval_ns / 1000);
        LOCKED(&mutex);

        if (!is_running)
            return NULL;
        bool fails = replace_file(&failure);

        if (fails != has_failed)
            say("%s", fails ? failure.text : "the metrics file is being written again");
        has_failed = fails;
    }
}

/* Apart, since a stalled process may keep a look at it waiting. */
static void *keep_counting_stalls(void *argument __attribute__((unused)))
{
    while (LOAD(is_running)) {
        usleep(config.metrics_interval_ns / 1000);
        stalls_count();
    }
    return NULL;
}

int metrics_file_start(struct failure *failure)
{
    if (!config.metrics_file)
        return 0;
    int result = replace_file(failure);

    if (result)
        return result;
    meters_enable();
    meters_set_linger(config.metrics_linger_ns);
    is_running = true;
    result = start_thread("dft-metrics", keep_writing, NULL)
                 ?: start_thread("dft-stalls", keep_counting_stalls, NULL);
    return result ? fail(failure, EIO, "cannot start the daemon's threads: %s", strerror(-result))
                  : 0;
}

void metrics_file_stop(void)
{
    LOCKED(&mutex);

    if (is_running)
        unlink(config.metrics_file);
    STORE(is_running, false);
}
