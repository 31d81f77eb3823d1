/*
 * feeder [EARLIER]: a filter for test_limits.py, which needs jobs that take weeks. NUL-terminated
 * calls in, and the summary out. A call is "SECOND NAME CLASS NS BYTES ERRNO PROGRAM MOUNT_LENGTH
 * PATH".
 */
#include "daemon/agent/earlier_summary.h"
#include "daemon/summary/summary.h"

#include <fcntl.h>

static struct trace_style style = {.host = "node", .min_duration_ns = NS_PER_MS};

static time_t second;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = (struct timespec){second, 0};
    return 0;
}

static uint64_t take_number(char **rest)
{
    return strtoull(strsep(rest, " "), NULL, 10);
}

static void feed(struct summary *summary, char *rest)
{
    struct event event = {.traits = EVENT_IS_SUMMABLE, .start_ns = now_ns()};
    struct counted_call counted;

    event.name = strsep(&rest, " ");
    event.call_class = take_number(&rest);
    event.end_ns = event.start_ns + take_number(&rest);
    event.bytes = take_number(&rest);
    event.error = take_number(&rest);
    const struct summary_call call = {&event, &counted, event.start_ns, 1, 1, strsep(&rest, " ")};
    size_t mount_length = take_number(&rest);

    counted_call_of(&event, event.start_ns, &counted);
    summary_count(summary, &call, &(struct location){rest, rest, mount_length, "tmpfs"},
                  &(struct summary_rows){});
    uint64_t ns = counted.sums.ns;

    summary_add_program(summary, call.program, &(struct usage){1, ns, 1, 0, ns, ns, 0, 0});
    summary_add_threads(summary, call.program, event.name,
                        &(struct usage){.count = 1, .life_ns = ns, .running_ns = ns}, true);
}

int main(int argc, char **argv)
{
    AUTO_MESSAGE struct dft_message settings = {};
    AUTO_CLOSE int earlier = argc > 1 ? open(argv[1], O_RDONLY) : -1;
    struct summary *summary = NULL;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    if (argc > 1 && !earlier_summary_read(earlier, &settings))
        return 2;
    while (getdelim(&line, &capacity, '\0', stdin) > 0) {
        char *rest = line;

        second = take_number(&rest);
        summary = summary ?: summary_new(&style, &settings);
        feed(summary, rest);
    }
    struct summary_text written = summary_write(summary, &(struct omissions){}, "exited", true);

    fwrite(written.text, 1, written.size, stdout);
    free(written.text);
    summary_free(summary);
    return 0;
}
