#include "triggers.h"

#include <stdarg.h>
#include <sys/param.h>

struct triggers *triggers_new(const struct dft_message *settings)
{
    struct triggers *triggers = NEW(struct triggers);

    dft_message_foreach (text, settings, "dump_on")
        dump_rules_parse(text, "", &triggers->rules, &(struct failure){});
    triggers->progress_ns = now_ns();
    pthread_mutex_init(&triggers->mutex, NULL);
    return triggers;
}

void triggers_fire(struct triggers *triggers, enum trigger_kind kind, uint64_t time_ns,
                   const char *format, ...)
{
    LOCKED(&triggers->mutex);
    struct trigger *due = &triggers->due;
    va_list arguments;

    if (time_ns <= triggers->covered_ns || kind <= due->kind)
        return;
    due->kind = kind;
    due->time_ns = now_ns();
    va_start(arguments, format);
    vsnprintf(due->cause, sizeof(due->cause), format, arguments);
    va_end(arguments);
}

struct trigger triggers_peek(struct triggers *triggers)
{
    LOCKED(&triggers->mutex);

    return triggers->due;
}

void triggers_cover(struct triggers *triggers, uint64_t time_ns)
{
    LOCKED(&triggers->mutex);

    STORE(triggers->covered_ns, MAX(triggers->covered_ns, time_ns));
    if (triggers->due.time_ns <= time_ns)
        triggers->due.kind = TRIGGER_NONE;
}

const char *trigger_reason(enum trigger_kind kind)
{
    static const char *const reasons[] = {
        [TRIGGER_SLOW] = "slow",     [TRIGGER_SILENCE] = "silence",
        [TRIGGER_STALL] = "stall",   [TRIGGER_TERMINATED] = "signal",
        [TRIGGER_SIGNAL] = "signal", [TRIGGER_TIME_LIMIT] = "time-limit",
        [TRIGGER_OOM] = "oom",
    };

    return reasons[kind];
}
