#include "recording.h"

#include "daemon/kernel/fault_hooks.h"
#include "daemon/kernel/hooks.h"
#include "daemon/kernel/programs.h"
#include "progress.h"

#include <sys/timex.h>

static struct recording *published[RECORDING_SLOTS];
static uint32_t published_serials[RECORDING_SLOTS];
static unsigned published_count;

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

static void choose_layers(struct recording *recording, const struct dft_message *settings)
{
    struct trace_style *style = &recording->style;
    bool io = equals(dft_message_get(settings, "io"), "1");
    bool wants_faults = io && settings_have_layer(settings, "faults");
    bool faults = wants_faults && fault_hooks_acquire() == 0;
    bool stdio = io && settings_have_layer(settings, "stdio");
    bool lacks_io_uring = io && !kernel.covers_io_uring;

    recording->extra_layers = (faults ? LAYER_FAULTS : 0) | (stdio ? LAYER_STDIO : 0);
    snprintf(style->layers, sizeof(style->layers), "%s%s%s%sregions", io ? "posix,aio," : "",
             io && !lacks_io_uring ? "io_uring," : "", faults ? "faults," : "",
             stdio ? "stdio," : "");
    snprintf(style->uncovered, sizeof(style->uncovered), "%s%s%s", lacks_io_uring ? "io_uring" : "",
             lacks_io_uring && faults != wants_faults ? "," : "",
             faults != wants_faults ? "faults" : "");
}

void recording_release_layers(struct recording *recording)
{
    if (recording->extra_layers & LAYER_FAULTS)
        fault_hooks_release();
}

struct recording *recording_new(uint32_t serial, const struct dft_message *settings)
{
    struct recording *recording = NEW(struct recording);
    struct trace_style *style = &recording->style;

    recording->serial = serial;
    recording->start_ns = now_ns();
    recording->skipped_before = hooks_skipped();
    recording->core_affinity = equals(dft_message_get(settings, "core_affinity"), "1");
    pthread_mutex_init(&recording->mutex, NULL);
    read_wall_clock(style);
    style->tids = equals(dft_message_get(settings, "tids"), "1");
    gethostname(style->host, sizeof(style->host) - 1);
    set_time_unit(style, dft_message_get(settings, "time_metric"));
    choose_layers(recording, settings);
    summing_init(&recording->summing, style, settings);
    kernel.shared->summing[RECORDING_SLOT(serial)] = summing_for_kernel(&recording->summing, style);
    filter_add(&recording->filter, settings, true);
    open_files_init(&recording->files, serial);
    ledger_init(&recording->ledger);
    outbox_init(&recording->outbox, &recording->ledger);
    return recording;
}

void recording_free(struct recording *recording)
{
    if (!recording)
        return;
    summing_destroy(&recording->summing);
    filter_destroy(&recording->filter);
    open_files_destroy(&recording->files);
    ledger_destroy(&recording->ledger);
    free(recording);
}

void recording_publish(struct recording *recording)
{
    STORE(published[RECORDING_SLOT(recording->serial)], recording);
    STORE(published_serials[RECORDING_SLOT(recording->serial)], recording->serial);
    INCREASE(published_count, 1);
    for (unsigned shard = 0; shard < kernel.shard_count; shard++)
        progress_wake(shard);
}

void recording_unpublish(struct recording *recording)
{
    STORE(published_serials[RECORDING_SLOT(recording->serial)], 0);
    INCREASE(published_count, -1);
}

struct recording *recording_find(uint32_t serial)
{
    uint32_t slot = RECORDING_SLOT(serial);

    return serial && LOAD(published_serials[slot]) == serial ? LOAD(published[slot]) : NULL;
}

bool recordings_exist(void)
{
    return LOAD(published_count);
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
