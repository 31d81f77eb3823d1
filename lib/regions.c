/* The library's half of <dftracer/region.h>. */
#include "emit.h"
#include "open_regions.h"
#include "session.h"

#include <dftracer/region.h>

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Another file's constructor can open a region before ours has run. That region must call in. */
static const volatile unsigned short not_loaded = 1;

const volatile unsigned short *dftracer_tracers = &not_loaded;
__thread unsigned dftracer_depth;

static atomic_bool loaded;

static void load(void)
{
    if (atomic_exchange(&loaded, true))
        return;
    dft_session_load(DFT_OWN_PROBE, DFT_LAYER_REGIONS);
    /* The dynamic linker may have bound this name to another copy's variable. */
    if (dftracer_tracers == &not_loaded)
        dftracer_tracers = &dft_semaphore;
}

/* Outside every priority that a program may give its constructors and destructors. */
static void (*load_first)(void) __attribute__((section(".init_array.00001"), used)) = load;
static void (*write_last)(void)
    __attribute__((section(".fini_array.00002"), used)) = dft_write_open_regions;

static inline bool recording(void)
{
    if (!atomic_load_explicit(&loaded, memory_order_relaxed))
        load();
    return dft_recording();
}

/* What may call out is kept apart, so that an unrecorded neighbour's region saves no register. */
__attribute__((noinline)) static struct dftracer_progress
open_when_ready(const char *name, const char *category, unsigned level)
{
    return recording() ? dft_region_open_now(name, category, level) : (struct dftracer_progress){0};
}

struct dftracer_progress dftracer_open(const char *name, const char *category, unsigned level)
{
    uint32_t listeners = dft_listeners();

    if (!atomic_load_explicit(&loaded, memory_order_relaxed) || listeners & DFT_READER_IS_AWAITED)
        return open_when_ready(name, category, level);
    if (!dft_semaphore || !dft_is_heard(listeners))
        return (struct dftracer_progress){0};
    return dft_region_open_now(name, category, level);
}

void dftracer_close(const char *name, const char *category, unsigned long long start_ns,
                    unsigned level, void *state)
{
    uint32_t listeners = dft_listeners();

    /* With no state, closing asks dft_recording itself. */
    if (state || listeners & DFT_READER_IS_AWAITED || dft_is_heard(listeners))
        dft_region_close_now(name, category, start_ns, level, state);
}

void *dftracer_tag_int(void *state, const char *key, long long value, int type)
{
    return dft_recording() ? dft_region_tag(state, DFTRACER_TAG_INT, key, &value, type) : state;
}

void *dftracer_tag_double(void *state, const char *key, double value, int type)
{
    return dft_recording() ? dft_region_tag(state, DFTRACER_TAG_FLOAT, key, &value, type) : state;
}

void *dftracer_tag_string(void *state, const char *key, const char *value, int type)
{
    return dft_recording() ? dft_region_tag(state, DFTRACER_TAG_STRING, key, value, type) : state;
}

void dftracer_free(void *allocation)
{
    int saved_errno = errno;

    free(allocation);
    errno = saved_errno;
}

static void emit_for_end_event(enum dftracer_probe_kind kind, const char *name,
                               struct dftracer_tags *tags)
{
    uint64_t now = dft_now_ns();

    dft_emit(&(struct dft_event){
        .kind = kind, .name = name, .start_ns = now, .end_ns = now, .tags = tags});
    dft_tags_free(tags);
}

void dftracer_metadata(const char *key, const char *value)
{
    if (recording())
        dft_emit_metadata(key, value);
}

void dftracer_app_int(const char *key, long long value)
{
    DFT_LOCAL_TAGS(tags);

    if (recording())
        emit_for_end_event(DFTRACER_PROBE_APP_METADATA, "", dft_tag_int(tags, key, value, 0));
}

void dftracer_app_string(const char *key, const char *value)
{
    DFT_LOCAL_TAGS(tags);

    if (recording())
        emit_for_end_event(DFTRACER_PROBE_APP_METADATA, "", dft_tag_string(tags, key, value, 0));
}

void dftracer_mark_used(const char *name)
{
    if (recording())
        emit_for_end_event(DFTRACER_PROBE_MARK_USED, name, NULL);
}

void dftracer_init(const char *log_file, const char *data_dirs, const int *process_id, int with_io,
                   const char *api)
{
    (void)process_id;
    load();
    dft_session_init(DFT_LAYER_REGIONS | (with_io ? DFT_LAYER_IO : 0), log_file, data_dirs);
    if (api)
        dftracer_mark_used(api);
}

void dftracer_finalize(void)
{
    load();
    dft_write_open_regions();
    dft_session_finalize();
}
