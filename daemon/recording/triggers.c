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
    struct trigger *trigger = kind > triggers->due.kind ? &triggers->due : &triggers->next;
    va_list arguments;

    if (time_ns <= triggers->covered_ns || kind < trigger->kind)
        return;
    triggers->next.kind = TRIGGER_NONE; /* a dump of this one would stand for it too */
    trigger->kind = kind;
    trigger->time_ns = now_ns();
    va_start(arguments, format);
    vsnprintf(trigger->cause, sizeof(trigger->cause), format, arguments);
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
    if (triggers->next.time_ns <= time_ns)
        triggers->next.kind = TRIGGER_NONE;
    if (triggers->due.time_ns <= time_ns) {
        triggers->due = triggers->next;
        triggers->next.kind = TRIGGER_NONE;
    }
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
