#include "lustre.h"

#include "lib/base/basics.h"

#include <ctype.h>

/* Where Lustre's lov_user_md, lov_comp_md_v1 and lov_comp_md_entry_v1 keep what we read. */
enum { PLAIN_PATTERN = 4, PLAIN_STRIPE_SIZE = 24, PLAIN_STRIPE_COUNT = 28, PLAIN_SIZE = 32 };
enum { POOL_SIZE = 16, TARGET_INDEX = 20, TARGET_SIZE = 24 };
enum { COMPOSITE_COUNT = 14, COMPOSITE_SIZE = 32 };
enum { ENTRY_FLAGS = 4, ENTRY_START = 8, ENTRY_END = 16, ENTRY_OFFSET = 24, ENTRY_LENGTH = 28 };
enum { ENTRY_SIZE = 48 };

#define MAGIC_PLAIN 0x0BD10BD0
#define MAGIC_POOLED 0x0BD30BD0
#define MAGIC_COMPOSITE 0x0BD60BD0
#define MAGIC_FOREIGN 0x0BD70BD0
#define MAGIC_SELF_EXTENDING 0x0BD80BD0

#define PATTERN_RAID0 0x1
#define PATTERN_MDT 0x100
#define PATTERN_OVERSTRIPING 0x200
#define PATTERN_RELEASED 0x80000000
#define FIRST_WILDCARD_COUNT 0xffe0 /* from here up: every target, once or several times */
#define FLAG_HAS_TARGETS 0x10
#define FLAG_EXTENSION 0x40 /* room to grow into, whose stripe size is no size of a stripe */
#define FLAG_PARITY 0x80
#define MIRROR_OF(id) ((id) >> 16 & 0x7fff)

struct bytes {
    const uint8_t *at;
    size_t size;
};

/* Little-endian. What lies past the end reads as 0. */
static uint64_t number_at(struct bytes bytes, size_t offset, size_t width)
{
    uint64_t number = 0;

    for (size_t i = 0; offset + width <= bytes.size && i < width; i++)
        number |= (uint64_t)bytes.at[offset + i] << 8 * i;
    return number;
}

static const char *name_of_pattern(uint32_t pattern)
{
    if (pattern & PATTERN_RELEASED)
        return "released";
    if (pattern & PATTERN_MDT)
        return "mdt";
    if (pattern & PATTERN_OVERSTRIPING)
        return "overstriped";
    return (uint16_t)pattern == PATTERN_RAID0 ? "raid0" : "other";
}

static void add_pool(json_t *component, struct bytes plain)
{
    char pool[POOL_SIZE] = "";

    for (size_t i = 0; i + 1 < POOL_SIZE && plain.at[PLAIN_SIZE + i]; i++)
        pool[i] = isascii(plain.at[PLAIN_SIZE + i]) ? (char)plain.at[PLAIN_SIZE + i] : '?';
    if (*pool)
        json_object_set_new(component, "pool", json_string(pool));
}

static void add_targets(json_t *component, struct bytes plain, size_t first, size_t count)
{
    if (!count || count > LUSTRE_TARGETS_MAX || first + count * TARGET_SIZE > plain.size)
        return;
    json_t *targets = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            targets, json_integer(number_at(plain, first + i * TARGET_SIZE + TARGET_INDEX, 4)));
    json_object_set_new(component, "targets", targets);
}

struct extent {
    int64_t start, end;
    int mirror;
    bool has_targets;
};

static bool add_component(json_t *components, struct bytes plain, struct extent extent)
{
    uint32_t magic = number_at(plain, 0, 4);
    size_t head = PLAIN_SIZE + (magic == MAGIC_POOLED ? POOL_SIZE : 0);
    json_int_t count = number_at(plain, PLAIN_STRIPE_COUNT, 2);

    if (magic == MAGIC_FOREIGN) /* the data is in another system, and has no stripes */
        return true;
    if ((magic != MAGIC_PLAIN && magic != MAGIC_POOLED) || plain.size < head || extent.start < 0 ||
        (extent.end != -1 && extent.end < extent.start))
        return false;
    json_t *component = json_pack(
        "{sIsIsIsIsssi}", "start", (json_int_t)extent.start, "end", (json_int_t)extent.end,
        "stripe_size", (json_int_t)number_at(plain, PLAIN_STRIPE_SIZE, 4), "stripe_count",
        count >= FIRST_WILDCARD_COUNT ? (json_int_t)-1 : count, "pattern",
        name_of_pattern(number_at(plain, PLAIN_PATTERN, 4)), "mirror", extent.mirror);

    if (magic == MAGIC_POOLED)
        add_pool(component, plain);
    if (extent.has_targets)
        add_targets(component, plain, head, count);
    return json_array_append_new(components, component) == 0;
}

static bool add_components(json_t *components, struct bytes whole)
{
    size_t count = number_at(whole, COMPOSITE_COUNT, 2);

    if (COMPOSITE_SIZE + count * ENTRY_SIZE > whole.size)
        return false;
    for (size_t i = 0; i < count && json_array_size(components) < LUSTRE_COMPONENTS_MAX; i++) {
        struct bytes entry = {whole.at + COMPOSITE_SIZE + i * ENTRY_SIZE, ENTRY_SIZE};
        uint32_t flags = number_at(entry, ENTRY_FLAGS, 4);
        size_t offset = number_at(entry, ENTRY_OFFSET, 4), size = number_at(entry, ENTRY_LENGTH, 4);
        struct extent extent = {number_at(entry, ENTRY_START, 8), number_at(entry, ENTRY_END, 8),
                                MIRROR_OF(number_at(entry, 0, 4)), flags & FLAG_HAS_TARGETS};

        if (flags & (FLAG_EXTENSION | FLAG_PARITY))
            continue;
        if (offset > whole.size || size > whole.size - offset ||
            !add_component(components, (struct bytes){whole.at + offset, size}, extent))
            return false;
    }
    return true;
}

json_t *lustre_components(const void *attribute, size_t size)
{
    struct bytes whole = {attribute, size};
    uint32_t magic = number_at(whole, 0, 4);
    json_t *components = json_array();

    if (magic == MAGIC_COMPOSITE || magic == MAGIC_SELF_EXTENDING
            ? add_components(components, whole)
            : add_component(components, whole, (struct extent){0, -1, 0, true}))
        return components;
    json_decref(components);
    return NULL;
}
