#include "open_regions.h"

#include "thread_sanitizer.h"

#include <stdatomic.h>

#define CATEGORY_MAX 63 /* in a slot that it shares with a long name */

enum status { FREE, BUSY, OPEN, WRITING, WRITTEN };

/* Private, unlike its slot, since a forked child may end the region too. */
static struct place {
    _Alignas(64) _Atomic enum status status;
    uint32_t generation; /* of the ring that has its slot */
    uint32_t tid;
    uint16_t untagged_size, untagged_flags, category_at;
    struct dft_slot *slot;
    struct dftracer_tags *tags;
    _Alignas(struct dftracer_tags) char tag_room[216];
} places[DFT_LANES * DFT_SLOTS_PER_LANE];

__attribute__((constructor)) static void share_places(void)
{
    dft_share_among_threads(places, sizeof(places));
}

static struct place *place_of(void *state)
{
    return (uintptr_t)state - (uintptr_t)places < sizeof(places) ? state : NULL;
}

static struct dft_slot *slot_of(const struct place *place)
{
    return place->generation == dft_ring_generation ? place->slot : NULL;
}

/* Unless other threads may change it too, one instruction is enough to keep signal handlers out. */
static inline bool change_status(struct place *place, enum status from, enum status to,
                                 bool is_contested)
{
    if (place->status != from)
        return false;
#ifdef __x86_64__
    if (!is_contested) {
        bool is_changed;

        __asm__ volatile("cmpxchg %3, %1"
                         : "=@ccz"(is_changed), "+m"(place->status), "+a"(from)
                         : "r"(to)
                         : "memory");
        return is_changed;
    }
#else
    (void)is_contested;
#endif
    return atomic_compare_exchange_strong(&place->status, &from, to);
}

static inline bool has_names_of(const struct place *place, const struct dft_event *region)
{
    return region->name && region->category && !strcmp(place->slot->text, region->name) &&
           !strcmp(place->slot->text + place->category_at, region->category);
}

/* They are copied: a region may outlive its strings. */
__attribute__((noinline)) static void copy_names(struct place *place, const char *whole_name,
                                                 const char *whole_category)
{
    struct dft_slot *slot = place->slot;
    const size_t room = sizeof(slot->text) - 2;
    bool truncated = false;
    struct dft_text name = dft_limit_text(whole_name, room, &truncated);
    size_t left = room - name.length;
    struct dft_text category =
        dft_limit_text(whole_category, left > CATEGORY_MAX ? left : CATEGORY_MAX, &truncated);

    if (category.length > left)
        name = dft_limit_text(name.bytes, room - category.length, &truncated);
    place->untagged_flags = DFTRACER_PROBE_UNFINISHED | (truncated ? DFTRACER_PROBE_TRUNCATED : 0);
    place->untagged_size = dft_put_text(dft_put_text(slot->text, name), category) - (char *)slot;
    place->category_at = name.length + 1;
}

static void show(struct place *place, struct dft_slot *slot, const struct dft_writer *writer,
                 const struct dft_event *region)
{
    /* In a loop, the slot mostly has them from the last time. */
    bool may_have_names = slot_of(place) && !(place->untagged_flags & DFTRACER_PROBE_TRUNCATED);

    place->generation = writer->generation;
    place->tid = writer->tid;
    place->slot = slot;
    place->tags = NULL;
    if (!may_have_names || !has_names_of(place, region))
        copy_names(place, region->name, region->category);
    slot->head.version = DFTRACER_PROBE_VERSION;
    slot->head.kind = DFTRACER_PROBE_REGION;
    slot->head.flags = place->untagged_flags;
    slot->head.start_ns = region->start_ns;
    slot->head.sequence = writer->tid;
    slot->head.level = region->level;
    DFT_STORE(slot->head.size, place->untagged_size);
}

/* The slot is a whole record at every instant, since the process may be killed at any. */
static void show_tags(const struct place *place, const struct dftracer_tags *tags)
{
    struct dft_slot *slot = slot_of(place);

    if (!slot || place->status == WRITTEN)
        return;
    DFT_STORE(slot->head.size, place->untagged_size);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    if (tags->truncated || place->untagged_size + tags->size > sizeof(*slot)) {
        slot->head.flags |= DFTRACER_PROBE_TRUNCATED;
        return;
    }
    memcpy((char *)slot + place->untagged_size, tags->bytes, tags->size);
    DFT_STORE(slot->head.size, place->untagged_size + tags->size);
}

static inline void *open_region(const struct dft_writer *writer, const struct dft_event *region)
{
    for (unsigned tried = 0; writer && tried < DFT_SLOTS_PER_LANE; tried++) {
        size_t index =
            writer->lane * DFT_SLOTS_PER_LANE + (region->level - 1 + tried) % DFT_SLOTS_PER_LANE;
        struct place *place = &places[index];

        if (!change_status(place, FREE, BUSY, writer->lane >= DFT_LONE_LANES))
            continue;
        show(place, &writer->ring->slots[index], writer, region);
        if (region->tags)
            show_tags(place, region->tags);
        atomic_store_explicit(&place->status, OPEN, memory_order_release);
        return place;
    }
    return NULL;
}

void *dft_region_open(const struct dft_event *region)
{
    return open_region(dft_announced_writer(), region);
}

__attribute__((flatten)) struct dftracer_progress
dft_region_open_now(const char *name, const char *category, unsigned level)
{
    struct dft_writer *writer = dft_announced_writer();
    struct dft_event region = {
        .name = name, .category = category, .start_ns = dft_writer_now_ns(writer), .level = level};

    return (struct dftracer_progress){region.start_ns, open_region(writer, &region)};
}

static struct dftracer_tags *tags_of(struct place *place)
{
    return place->tags ?: dft_tags_at(place->tag_room, sizeof(place->tag_room));
}

bool dft_region_keep_tags(void *state, const struct dftracer_tags *tags)
{
    struct place *place = place_of(state);
    size_t size = sizeof(*tags) + tags->size;

    if (!place || size > sizeof(place->tag_room))
        return false;
    place->tags = memcpy(place->tag_room, tags, size);
    place->tags->capacity = sizeof(place->tag_room) - sizeof(*tags);
    return true;
}

__attribute__((noinline)) static void *set_any_tag(void *state, enum dftracer_tag_type type,
                                                   const char *key, const void *value, int use)
{
    struct place *place = place_of(state);

    if (!place)
        return dft_set_tag(state, type, key, value, use);
    place->tags = dft_set_tag(tags_of(place), type, key, value, use);
    show_tags(place, place->tags);
    return place;
}

void *dft_region_tag(void *state, enum dftracer_tag_type type, const char *key, const void *value,
                     int use)
{
    struct place *place = place_of(state);
    struct dft_slot *slot = place && place->status == OPEN ? slot_of(place) : NULL;

    if (!slot)
        return set_any_tag(state, type, key, value, use);

    struct dftracer_tags *tags = place->tags = tags_of(place);
    uint32_t shown = place->untagged_size + tags->size;
    if (slot->head.size != shown || shown + DFT_SHORT_TAG > sizeof(*slot) ||
        !dft_add_short_tag(tags, (char *)slot + shown, type, key, value, use))
        return set_any_tag(state, type, key, value, use);
    DFT_STORE(slot->head.size, place->untagged_size + tags->size);
    return place;
}

char *dft_region_shown_tags(void *state)
{
    const struct place *place = place_of(state);
    struct dft_slot *slot = place ? slot_of(place) : NULL;

    return slot && slot->head.size > place->untagged_size ? (char *)slot + place->untagged_size
                                                          : NULL;
}

static void clear_slot(const struct place *place)
{
    struct dft_slot *slot = slot_of(place);

    if (slot)
        DFT_STORE(slot->head.size, 0);
}

/* Whether the slot can be made to show the region as it has turned out. */
static bool update_slot(const struct place *place, const struct dft_event *region)
{
    const struct dft_slot *slot = place->slot;

    if (region->flags || slot->head.start_ns != region->start_ns ||
        slot->head.level != region->level || !has_names_of(place, region))
        return false;
    if (region->tags != place->tags)
        show_tags(place, region->tags);
    return region->tags || slot->head.size == place->untagged_size;
}

/* The quick way, for a region that ends on its own thread, and that only the ring's reader hears.
 */
static inline bool write_slot(struct dft_writer *writer, const struct place *place,
                              const struct dft_event *region, bool is_as_opened)
{
    uint32_t listeners = DFT_LOAD(writer->ring->listeners);
    const struct dft_slot *slot = slot_of(place);

    if (!slot || !(listeners & DFT_RING_IS_READ) || dft_probe_is_heard(listeners) ||
        !(is_as_opened || update_slot(place, region)) ||
        slot->head.flags != DFTRACER_PROBE_UNFINISHED)
        return false;

    uint32_t size = place->untagged_size + (region->tags ? region->tags->size : 0);

    /* A child of a raw clone that went unnoticed has the same slots as its parent. */
    if (size > sizeof(*slot) || slot->head.size != size || slot->head.start_ns != region->start_ns)
        writer->distrusts_slots = true;
    if (writer->distrusts_slots)
        return false;
    dft_ring_write_slot(writer, slot, size, region->name, region->end_ns);
    return true;
}

/* `writer` is NULL if nothing records. */
static inline void close_region(struct dft_writer *writer, struct dft_event *region, void *state,
                                bool is_as_opened)
{
    struct place *place = place_of(state);
    struct dftracer_tags *tags = place ? place->tags : state;
    bool is_own = place && writer && place->tid == writer->tid;
    bool is_unwritten = !place || change_status(place, OPEN, BUSY, !is_own);

    if (!is_unwritten && place->status == WRITING)
        return; /* the thread that began it is reading the place, which is then never reused */
    if (is_unwritten && region) {
        region->tags = region->tags ?: tags;
        if (!is_own || !write_slot(writer, place, region, is_as_opened))
            dft_emit(region);
    }
    if (tags)
        dft_tags_free(tags);
    if (place) {
        clear_slot(place); /* only now, so that the daemon finds it here or in the lane */
        atomic_store_explicit(&place->status, FREE, memory_order_release);
    }
}

static inline struct dft_writer *writer_if_recording(void)
{
    return dft_semaphore && (dft_listeners() & DFT_RING_IS_READ) ? dft_announced_writer() : NULL;
}

void dft_region_close(struct dft_event *region, void *state)
{
    close_region(writer_if_recording(), region, state, false);
}

__attribute__((flatten)) void dft_region_close_now(const char *name, const char *category,
                                                   uint64_t start_ns, unsigned level, void *state)
{
    struct dft_writer *writer = writer_if_recording();
    struct dft_event region = {
        .kind = DFTRACER_PROBE_REGION,
        .name = name,
        .category = category,
        .start_ns = start_ns,
        .end_ns = dft_writer_now_ns(writer),
        .level = level,
    };

    close_region(writer, &region, state, true);
}

void dft_region_discard(void *state)
{
    close_region(NULL, NULL, state, false);
}

static struct place *innermost_of(const struct dft_writer *writer)
{
    struct place *first = &places[writer->lane * DFT_SLOTS_PER_LANE], *found = NULL;

    for (struct place *place = first; place < first + DFT_SLOTS_PER_LANE; place++)
        if (place->status == OPEN && place->tid == writer->tid && slot_of(place) &&
            (!found || place->slot->head.level > found->slot->head.level))
            found = place;
    return found;
}

void dft_write_open_regions(void)
{
    const struct dft_writer *writer =
        dft_ring && DFT_LOAD(dft_ring->threads) && dft_recording() ? dft_ring_writer() : NULL;

    for (struct place *place; writer && (place = innermost_of(writer));) {
        const struct dft_slot *slot = place->slot;

        if (!change_status(place, OPEN, WRITING, true))
            continue;
        dft_emit(&(struct dft_event){
            .kind = DFTRACER_PROBE_REGION,
            .flags = place->untagged_flags,
            .name = slot->text,
            .category = slot->text + strlen(slot->text) + 1,
            .start_ns = slot->head.start_ns,
            .end_ns = dft_now_ns(),
            .level = slot->head.level,
            .tags = place->tags,
        });
        clear_slot(place);
        place->status = WRITTEN;
    }
}
