/* A summary's programs and threads. In a full table, the one that has done least makes room. */
#include "state.h"
#include "summary.h"

#include <sys/param.h>

static void add(struct usage *total, const struct usage *more)
{
    total->count += more->count;
    total->life_ns += more->life_ns;
    total->calls += more->calls;
    total->bytes += more->bytes;
    total->io_ns += more->io_ns;
    total->most_io_ns = MAX(total->most_io_ns, more->most_io_ns);
    total->running_ns += more->running_ns;
    total->runnable_ns += more->runnable_ns;
}

/* A thread that only sleeps matters less than one that runs. */
static uint64_t weight_of(const struct usage *usage)
{
    return usage->io_ns + usage->running_ns + usage->runnable_ns + usage->life_ns / 100;
}

static struct usage_row *make_room(struct usage_table *table)
{
    struct usage_row *least = &table->rows[1];

    for (struct usage_row *row = least; row < table->rows + table->count; row++)
        if (weight_of(&row->usage) < weight_of(&least->usage))
            least = row;
    add(&table->rows[0].usage, &least->usage);
    return least;
}

void usage_add(struct usage_table *table, const char *program, const char *thread,
               const struct usage *more)
{
    struct usage_row named = {.usage = *more};

    if (!table->rows) {
        table->rows = must(calloc(table->limit, sizeof(*table->rows)));
        table->rows[table->count++] = (struct usage_row){OTHER_NAME, "", {}};
    }
    set_text(named.program, sizeof(named.program), program);
    set_text(named.thread, sizeof(named.thread), thread);
    for (struct usage_row *row = table->rows; row < table->rows + table->count; row++) {
        if (equals(row->program, named.program) && equals(row->thread, named.thread)) {
            add(&row->usage, more);
            return;
        }
    }
    *(table->count < table->limit ? &table->rows[table->count++] : make_room(table)) = named;
}

void summary_add_program(struct summary *summary, const char *program, const struct usage *usage)
{
    LOCKED(&summary->mutex);

    usage_add(&summary->programs, program, "", usage);
}

void summary_add_threads(struct summary *summary, const char *program, const char *name,
                         const struct usage *usage, bool knows_runnable)
{
    LOCKED(&summary->mutex);

    summary->lacks_runnable |= !knows_runnable;
    usage_add(&summary->threads, program, name, usage);
}
