/* `dftracer-ctl status`. */
#include "commands.h"
#include "daemon.h"
#include "figures.h"
#include "lib/base/text.h"
#include "lib/client/dumps.h"

#include <limits.h>
#include <sys/param.h>

#define STALLS_SHOWN 10

enum { ID, USER, STATE, TARGET, AGE, PROCESSES, EVENTS, LOST, READ, WRITTEN, OUTPUT, COLUMNS };

struct row {
    char *cells[COLUMNS];
};

static struct row row_of(const json_t *recording)
{
    bool stopping = json_is_true(json_object_get(recording, "stopping"));

    return (struct row){{
        [ID] = format_string("%lu", count_in(recording, "id")),
        [USER] = user_name(count_in(recording, "uid")),
        [STATE] = copy_string(stopping ? "stopping" : "running"),
        [TARGET] = printable(text_in(recording, "target")),
        [AGE] = copy_string(TIME(real_in(recording, "seconds"))),
        [PROCESSES] = copy_string(COUNT(json_array_size(json_object_get(recording, "processes")))),
        [EVENTS] = copy_string(COUNT(count_in(recording, "events"))),
        [LOST] = copy_string(COUNT(count_in(recording, "lost_events"))),
        [READ] = copy_string(BYTES(count_in(recording, "bytes_read"))),
        [WRITTEN] = copy_string(BYTES(count_in(recording, "bytes_written"))),
        [OUTPUT] = printable(text_in(recording, "output")),
    }};
}

static void print_row(char *const cells[COLUMNS], const int widths[COLUMNS])
{
    for (int column = 0; column < OUTPUT; column++)
        printf(column >= USER && column <= TARGET ? "%-*s  " : "%*s  ", widths[column],
               cells[column]);
    puts(cells[OUTPUT]);
}

static void print_table(const json_t *recordings)
{
    static char *const headings[COLUMNS] = {"ID",     "USER", "STATE", "TARGET",  "AGE",   "PROCS",
                                            "EVENTS", "LOST", "READ",  "WRITTEN", "OUTPUT"};
    size_t count = json_array_size(recordings);
    AUTO_FREE struct row *rows = must(calloc(count + 1, sizeof(*rows)));
    int widths[COLUMNS];

    for (size_t i = 0; i < count; i++)
        rows[i] = row_of(json_array_get(recordings, i));
    for (int column = 0; column < COLUMNS; column++) {
        widths[column] = strlen(headings[column]);
        for (size_t i = 0; i < count; i++)
            widths[column] = MAX(widths[column], (int)strlen(rows[i].cells[column]));
    }
    print_row(headings, widths);
    for (size_t i = 0; i < count; i++) {
        print_row(rows[i].cells, widths);
        for (int column = 0; column < COLUMNS; column++)
            free(rows[i].cells[column]);
    }
}

static void print_holding(const json_t *recording)
{
    const json_t *flight = json_object_get(recording, "flight_recorder");

    if (!flight)
        return;
    printf("recording %lu holds the last %s of %s, in %s of at most %s%s; dumps so far: %s\n",
           count_in(recording, "id"), TIME(real_in(flight, "held_seconds")),
           TIME(real_in(flight, "keep_last_seconds")), BYTES(count_in(flight, "held_bytes")),
           BYTES(count_in(flight, "memory_limit")),
           json_is_true(json_object_get(flight, "short_of_memory")) ? ", which is too little" : "",
           COUNT(count_in(flight, "dump_count")));
    if (json_object_get(flight, "time_limit") && !count_in(flight, "time_limit"))
        printf("recording %lu knows no time limit, since its job has no SLURM_JOB_END_TIME\n",
               count_in(recording, "id"));
    fflush(stdout);
    print_automatic_dumps(recording);
}

static void print_troubles(const json_t *recordings)
{
    json_auto_t *stalls = stalls_of(recordings);
    const json_t *recording, *problem;
    size_t i, j;

    json_array_foreach (recordings, i, recording)
        print_holding(recording);
    if (json_array_size(stalls)) {
        putchar('\n');
        print_stalls(stdout, stalls, STALLS_SHOWN, INT_MAX);
    }
    if (json_array_size(stalls) > STALLS_SHOWN)
        printf("and %s more; see --json\n", COUNT(json_array_size(stalls) - STALLS_SHOWN));
    fflush(stdout);
    json_array_foreach (recordings, i, recording)
        json_array_foreach (json_object_get(recording, "problems"), j, problem)
            say("recording %lu: %s", count_in(recording, "id"), json_string_value(problem));
}

int status_main(struct options *options)
{
    json_auto_t *status = NULL;
    struct failure failure;

    if (daemon_ask_status(&status, &failure))
        return report_failure(&failure);
    const json_t *recordings = json_object_get(status, "recordings");

    if (options->given[OPTION_JSON]) {
        print_json(stdout, status);
    } else {
        print_table(recordings);
        print_troubles(recordings);
    }
    return fflush(stdout) ? EXIT_FAILURE : 0;
}
