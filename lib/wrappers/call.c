#include "call.h"

#include "lib/blocks.h"
#include "lib/open_regions.h"
#include "lib/preloaded.h"
#include "lib/session.h"
#include "static_copies.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define RECORD_LINES                                                            \
    7 /* of the cache, for a call of HDF5. MPI's are small enough to be repeats \
       */

#ifdef __x86_64__
#define PREFETCH_FOR_WRITING(address) __asm__("prefetchw %0" : : "m"(*(address)))
#else
#define PREFETCH_FOR_WRITING(address) __builtin_prefetch(address, 1)
#endif

/* The thread's outermost call. An exception or a longjmp may leave that without our knowing. */
static THREAD_LOCAL struct {
    const void *frame;
    const char *name, *category;
    uint64_t start_ns;
    void *region;
} outermost;

__attribute__((constructor)) void wrappers_load(void)
{
    static atomic_bool loaded;

    if (atomic_load_explicit(&loaded, memory_order_relaxed) || atomic_exchange(&loaded, true))
        return;
    int saved_errno = errno;

    dft_session_load(DFT_OWN_PROBE,
                     secure_getenv("DFTRACER_RUN") ? 0 : DFT_LAYER_IO | DFT_LAYER_REGIONS);
    if (dft_recording()) {
        report(DFT_FORM_LOADED, "", NULL);
        static_copies_report_program();
    }
    errno = saved_errno;
}

bool call_is_nested(const void *frame)
{
    return frame < outermost.frame;
}

/* Its end was not seen, so it has no length. */
static void write_abandoned_call(void)
{
    struct dft_event event = {.kind = DFTRACER_PROBE_REGION,
                              .flags = DFTRACER_PROBE_UNFINISHED,
                              .name = outermost.name,
                              .category = outermost.category,
                              .start_ns = outermost.start_ns,
                              .end_ns = outermost.start_ns,
                              .level = DFT_WRAPPED_LEVEL(wrapped_layer.id, DFT_FORM_CALL, 1)};

    dft_region_discard(outermost.region);
    if (outermost.start_ns)
        dft_emit(&event);
}

void call_prepare(struct call *call, const char *name, const char *category,
                  enum dft_wrapped_form form)
{
    call->error_number = errno;
    call->event = (struct dft_event){.kind = DFTRACER_PROBE_REGION,
                                     .name = name,
                                     .category = category,
                                     .level = DFT_WRAPPED_LEVEL(wrapped_layer.id, form, 1)};
    call->tags = dft_tags_at(call->tag_room, sizeof(call->tag_room));
    call->is_outermost = !call_is_nested(call);
    if (!call->is_outermost)
        return;
    if (outermost.frame)
        write_abandoned_call();
    outermost = (__typeof__(outermost)){.frame = call, .name = name, .category = category};
}

/* The daemon has wiped that memory from another core. It can come back while the call runs. */
static void prefetch_record(void)
{
    const struct dft_writer *writer = dft_ring_writer();

    if (!writer)
        return;
    uint64_t position = DFT_LOAD(writer->ring->lanes[writer->lane].reserved);
    const char *record =
        &writer->ring->chunks[DFT_CHUNK_AT(writer->lane, position)][DFT_OFFSET_AT(position)];

    for (size_t line = 0; line < RECORD_LINES; line++)
        PREFETCH_FOR_WRITING(record + line * 64);
}

word call_run(struct call *call, bool is_recorded, any_function *function, const word *words)
{
    if (is_recorded) {
        if (wrapped_layer.id == DFT_WRAPPED_HDF5)
            prefetch_record();
        call->event.start_ns = dft_now_ns();
        call->event.tags = call->tags->size ? call->tags : NULL;
    }
    if (is_recorded && call->is_outermost) {
        outermost.start_ns = call->event.start_ns;
        outermost.region = dft_region_open(&call->event);
    }
    errno = call->error_number;
    word result = call_with(function, words);

    call->error_number = errno;
    if (is_recorded)
        call->event.end_ns = dft_now_ns();
    return result;
}

/* A user-level thread may have taken this thread's place meanwhile. */
static void *take_region(const struct call *call)
{
    void *region = outermost.frame == call ? outermost.region : NULL;

    if (region)
        outermost.region = NULL;
    return region;
}

void call_write(struct call *call)
{
    call->event.tags = call->tags;
    dft_region_close(&call->event, take_region(call));
}

void call_finish(struct call *call)
{
    void *region = take_region(call);

    if (region)
        dft_region_discard(region);
    if (outermost.frame == call)
        outermost.frame = NULL;
    dft_tags_free(call->tags);
    errno = call->error_number;
}

void call_clear_tags(struct call *call)
{
    call->tags->size = 0;
}

char *call_extend_tags(struct call *call, size_t size)
{
    struct dftracer_tags *tags = call->tags, *larger;

    if (tags->size + size > tags->capacity && tags->capacity < DFT_TAG_BYTES_MAX &&
        (larger = dft_block_take())) {
        call->tags = tags = memcpy(larger, tags, sizeof(*tags) + tags->size);
        tags->capacity = DFT_TAG_BYTES_MAX;
    }
    if (tags->size + size > tags->capacity) {
        tags->truncated = true;
        return NULL;
    }
    tags->size += size;
    return tags->bytes + tags->size - size;
}

void call_add_tags(struct call *call, const void *bytes, size_t size)
{
    char *at = call_extend_tags(call, size);

    if (at)
        memcpy(at, bytes, size);
}

char *absolute_path(const char *path)
{
    if (*path == '/')
        return strdup(path);

    char *folder = getcwd(NULL, 0), *joined = NULL;

    if (folder && asprintf(&joined, "%s/%s", folder, path) < 0)
        joined = NULL;
    free(folder);
    return joined;
}
