#include "recording.h"

#include "daemon/kernel/hooks.h"
#include "daemon/output/layouts.h"
#include "daemon/pfw/keeper.h"
#include "daemon/summary/summary.h"

#include <sys/timex.h>

static struct recording *published[RECORDING_SLOTS];
static uint32_t published_serials[RECORDING_SLOTS];
static unsigned published_with_traces;

static void set_time_unit(struct trace_style *style, const char *name)
{
    static const char *const names[] = {"NS", "US", "MS", "SEC"};
    uint64_t unit_ns = 1;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++, unit_ns *= 1000) {
        if (!style->unit_name || equals(name, names[i])) {
            style->unit_name = names[i];
            style->unit_ns = unit_ns;
        }
    }
}

static void read_wall_clock(struct trace_style *style)
{
    struct timex clock = {};

    style->wall_offset_ns = clock_ns(CLOCK_REALTIME) - now_ns();
    style->clock_synced = adjtimex(&clock) < 0 ? -1 : !(clock.status & STA_UNSYNC);
    style->clock_error_us = clock.maxerror;
}

static void list_layers(char *text, size_t capacity, uint16_t layers)
{
    static const char *const names[] = {
#define LAYER(id, name, ...) #name,
#include "bpf/layer_table.h"
#undef LAYER
    };

    for (int layer = 0; layer < LAYER_COUNT; layer++) {
        size_t length = strlen(text);

        if (layers >> layer & 1)
            snprintf(text + length, capacity - length, "%s%s", length ? "," : "", names[layer]);
    }
}

static void add_keeper(struct recording *recording, const struct dft_message *settings)
{
    uint64_t keep_ns = strtoull(dft_message_get(settings, "keep_ns") ?: "0", NULL, 10);

    if (!keep_ns)
        return;
    recording->keeper =
        keeper_new(keep_ns, strtoull(dft_message_get(settings, "keep_bytes") ?: "0", NULL, 10));
    recording->triggers = triggers_new(settings);
    recording->summing.watched_ns = recording->triggers->rules.slow_ns;
}

static void begin_summary(struct recording *recording, const struct dft_message *settings)
{
    const char *uid = dft_message_get(settings, "summary_uid");

    recording->has_job_uid = uid;
    recording->job_uid = strtoul(uid ?: "0", NULL, 10);
    recording->filter.takes_programs = true;
    mount_choice_init(&recording->mount_choice, settings);
    recording->summary = summary_new(&recording->style, settings);
    summary_name_job(recording->summary, recording->job_id);
}

struct recording *recording_new(uint32_t serial, const struct dft_message *settings,
                                uint16_t layers, uint16_t uncovered)
{
    struct recording *recording = NEW(struct recording);
    struct trace_style *style = &recording->style;

    recording->serial = serial;
    recording->start_ns = now_ns();
    recording->stop_ns = UINT64_MAX;
    recording->skipped_before = hooks_skipped();
    recording->core_affinity = equals(dft_message_get(settings, "core_affinity"), "1");
    recording->min_wait_ns = strtoull(dft_message_get(settings, "min_wait_ns") ?: "0", NULL, 10);
    recording->sample_rate = strtoul(dft_message_get(settings, "sample_rate") ?: "0", NULL, 10);
    pthread_mutex_init(&recording->mutex, NULL);
    read_wall_clock(style);
    style->tids = equals(dft_message_get(settings, "tids"), "1");
    gethostname(style->host, sizeof(style->host) - 1);
    set_time_unit(style, dft_message_get(settings, "time_metric"));
    list_layers(style->layers, sizeof(style->layers), layers);
    list_layers(style->uncovered, sizeof(style->uncovered), uncovered);
    summing_init(&recording->summing, style, settings);
    filter_add(&recording->filter, settings, true);
    add_keeper(recording, settings);
    snprintf(recording->job_id, sizeof(recording->job_id), "%s",
             dft_message_get(settings, "job") ?: "");
    if (dft_message_get(settings, "summary"))
        begin_summary(recording, settings);
    ledger_init(&recording->ledger);
    outbox_init(&recording->outbox, &recording->ledger);
    return recording;
}

void recording_free(struct recording *recording)
{
    if (!recording)
        return;
    keeper_free(recording->keeper);
    free(recording->triggers);
    layouts_close(recording->layouts);
    summing_destroy(&recording->summing);
    summary_free(recording->summary);
    mount_choice_destroy(&recording->mount_choice);
    filter_destroy(&recording->filter);
    ledger_destroy(&recording->ledger);
    free(recording);
}

uint64_t recording_size(struct recording *recording)
{
    return LOAD(recording->members_size) + LOAD(recording->ledger.files_size) +
           (recording->keeper ? LOAD(recording->keeper->size) : 0) +
           outbox_queued_bytes(&recording->outbox) +
           (recording->summary ? summary_memory(recording->summary) : 0);
}

void recording_publish(struct recording *recording)
{
    INCREASE(published_with_traces, !recording->summary);
    STORE(published[RECORDING_SLOT(recording->serial)], recording);
    STORE(published_serials[RECORDING_SLOT(recording->serial)], recording->serial);
}

void recording_unpublish(struct recording *recording)
{
    INCREASE(published_with_traces, -!recording->summary);
    STORE(published_serials[RECORDING_SLOT(recording->serial)], 0);
}

bool recordings_have_traces(void)
{
    return LOAD(published_with_traces);
}

struct recording *recording_find(uint32_t serial)
{
    uint32_t slot = RECORDING_SLOT(serial);

    return serial && LOAD(published_serials[slot]) == serial ? LOAD(published[slot]) : NULL;
}

struct output *recording_hold_output(struct recording *recording)
{
    LOCKED(&recording->mutex);

    return output_hold(recording->output);
}

void recording_set_output(struct recording *recording, struct output *output)
{
    LOCKED(&recording->mutex);

    output_drop(recording->output);
    recording->output = output;
}
