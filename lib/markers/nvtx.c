/* The collector that NVTX 3 loads from NVTX_INJECTION64_PATH. The layouts and numbers are its ABI.
 */
#include "names.h"
#include "ranges.h"

#include <string.h>
#include <wchar.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))
#define NARROW_SIZE (TEXT_MAX + 4)

enum { MESSAGE_NARROW = 1, MESSAGE_WIDE, MESSAGE_REGISTERED };
enum { PAYLOAD_U64 = 1, PAYLOAD_I64, PAYLOAD_DOUBLE, PAYLOAD_U32, PAYLOAD_I32, PAYLOAD_FLOAT };

struct attributes {
    uint16_t version, size;
    uint32_t category;
    int32_t color_type;
    uint32_t color;
    int32_t payload_type, reserved;
    union {
        uint64_t u64;
        int64_t i64;
        double real;
        uint32_t u32;
        int32_t i32;
        float single;
    } payload;
    int32_t message_type;
    const void *message;
};

enum action { MARK, PUSH, START };

/* UTF-8, whatever the program's locale. */
static const char *narrowed(const wchar_t *wide, char buffer[NARROW_SIZE])
{
    char *out = buffer;

    if (!wide)
        return NULL;
    for (; *wide && out < buffer + TEXT_MAX; wide++) {
        uint32_t code = *wide;

        if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
            code = '?';
        int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

        *out++ = (following ? 0xff80 >> following : 0) | code >> 6 * following;
        while (following--)
            *out++ = 0x80 | (code >> 6 * following & 0x3f);
    }
    *out = '\0';
    return buffer;
}

static const void *stack_for(const void *handle)
{
    static const char default_domain;

    return name_of_handle(handle) ?: (const void *)&default_domain;
}

static uint64_t category_scope(const void *handle, uint32_t category)
{
    const struct name *domain = name_of_handle(handle);

    return (uint64_t)(domain ? domain->number + 1 : 2) << 32 | category;
}

static struct tag category_tag(const void *handle, uint32_t category)
{
    const struct name *known = name_find(category_scope(handle, category), "", 0);

    if (known && known->alias)
        return TEXT_TAG("category", known->alias->text);
    return (struct tag){"category", DFTRACER_TAG_INT, false, .integer = category};
}

static struct tag payload_tag(const struct attributes *given)
{
    switch (given->payload_type) {
    case PAYLOAD_U64:
        return unsigned_tag("payload", given->payload.u64);
    case PAYLOAD_I64:
        return INTEGER_TAG("payload", given->payload.i64);
    case PAYLOAD_DOUBLE:
        return REAL_TAG("payload", given->payload.real);
    case PAYLOAD_U32:
        return INTEGER_TAG("payload", given->payload.u32);
    case PAYLOAD_I32:
        return INTEGER_TAG("payload", given->payload.i32);
    case PAYLOAD_FLOAT:
        return REAL_TAG("payload", given->payload.single);
    default:
        return (struct tag){0};
    }
}

/* Returns the depth of a push, or the id of a start. `given` may be NULL. */
static int64_t act(enum action action, const void *handle, const char *text,
                   const struct attributes *given)
{
    static _Atomic int64_t last_id;
    const struct name *domain = name_of_handle(handle);
    struct label label = {.name = text, .category = "nvtx"};
    int64_t id = 0;

    if (domain)
        label.tags[0] = TEXT_TAG("domain", domain->text);
    if (given && given->category)
        label.tags[1] = category_tag(handle, given->category);
    if (given)
        label.tags[2] = payload_tag(given);
    if (action == PUSH)
        return range_push(stack_for(handle), &label, 0);
    if (action == START)
        range_start(id = ++last_id, &label);
    else
        range_mark(&label);
    return id;
}

/* Apart, so that only wide strings cost the thread this much stack. */
__attribute__((noinline)) static int64_t act_wide(enum action action, const void *handle,
                                                  const wchar_t *text,
                                                  const struct attributes *given)
{
    char buffer[NARROW_SIZE];

    return act(action, handle, narrowed(text, buffer), given);
}

/* A program that forgot to set `size` still means the whole structure. */
static int64_t act_on(enum action action, const void *handle, const struct attributes *given)
{
    if (!given || (given->size && given->size < sizeof(*given)))
        return act(action, handle, NULL, NULL);
    if (given->message_type == MESSAGE_WIDE)
        return act_wide(action, handle, given->message, given);
    const struct name *registered =
        given->message_type == MESSAGE_REGISTERED ? name_of_handle(given->message) : NULL;
    const char *narrow = given->message_type == MESSAGE_NARROW ? given->message : NULL;

    return act(action, handle, registered ? registered->text : narrow, given);
}

/* NVTX has each action in five forms. In the last, only a schema could tell the range's name. */
#define DEFINE_FORMS(type, name, action)                                             \
    static type name##_ex(const struct attributes *given)                            \
    {                                                                                \
        return act_on(action, NULL, given);                                          \
    }                                                                                \
    static type name##_narrow(const char *text)                                      \
    {                                                                                \
        return act(action, NULL, text, NULL);                                        \
    }                                                                                \
    static type name##_wide(const wchar_t *text)                                     \
    {                                                                                \
        return act_wide(action, NULL, text, NULL);                                   \
    }                                                                                \
    static type name##_in_domain(const void *handle, const struct attributes *given) \
    {                                                                                \
        return act_on(action, handle, given);                                        \
    }                                                                                \
    static type name##_payload(const void *handle)                                   \
    {                                                                                \
        return act(action, handle, NULL, NULL);                                      \
    }

DEFINE_FORMS(int, mark, MARK)
DEFINE_FORMS(int, push, PUSH)
DEFINE_FORMS(uint64_t, start, START)

static int pop_in_domain(const void *handle)
{
    return range_pop(stack_for(handle));
}

static int pop(void)
{
    return pop_in_domain(NULL);
}

static void end_in_domain(const void *handle, uint64_t id)
{
    (void)handle;
    range_end(id);
}

static struct name *keep(uint64_t scope, const char *text)
{
    return text ? name_keep(scope, text, strnlen(text, TEXT_MAX)) : NULL;
}

static struct name *keep_wide(uint64_t scope, const wchar_t *text)
{
    char buffer[NARROW_SIZE];

    return keep(scope, narrowed(text, buffer));
}

static void *register_narrow(const void *handle, const char *text)
{
    (void)handle;
    return keep(SCOPE_STRING, text);
}

static void *register_wide(const void *handle, const wchar_t *text)
{
    (void)handle;
    return keep_wide(SCOPE_STRING, text);
}

static void *create_narrow(const char *text)
{
    return keep(SCOPE_NVTX_DOMAIN, text);
}

static void *create_wide(const wchar_t *text)
{
    return keep_wide(SCOPE_NVTX_DOMAIN, text);
}

static void name_category_in_domain(const void *handle, uint32_t category, const char *text)
{
    keep(category_scope(handle, category), "")->alias = keep(SCOPE_STRING, text);
}

static void name_category_in_domain_wide(const void *handle, uint32_t category, const wchar_t *text)
{
    keep(category_scope(handle, category), "")->alias = keep_wide(SCOPE_STRING, text);
}

static void name_category(uint32_t category, const char *text)
{
    name_category_in_domain(NULL, category, text);
}

static void name_category_wide(uint32_t category, const wchar_t *text)
{
    name_category_in_domain_wide(NULL, category, text);
}

static uint8_t is_enabled(void)
{
    return 1;
}

/* By NVTX's callback id. It makes those that are left out do nothing. */
static void *const core_functions[] = {
    [1] = mark_ex,
    [2] = mark_narrow,
    [3] = mark_wide,
    [4] = start_ex,
    [5] = start_narrow,
    [6] = start_wide,
    [7] = range_end,
    [8] = push_ex,
    [9] = push_narrow,
    [10] = push_wide,
    [11] = pop,
    [12] = name_category,
    [13] = name_category_wide,
};

static void *const domain_functions[] = {
    [1] = mark_in_domain,
    [2] = start_in_domain,
    [3] = end_in_domain,
    [4] = push_in_domain,
    [5] = pop_in_domain,
    [8] = name_category_in_domain,
    [9] = name_category_in_domain_wide,
    [10] = register_narrow,
    [11] = register_wide,
    [12] = create_narrow,
    [13] = create_wide,
};

/* These may end a range that the others began. */
static void *const payload_functions[] = {
    [2] = mark_payload,  [3] = push_payload,  [4] = pop_in_domain,
    [5] = start_payload, [6] = end_in_domain, [7] = is_enabled,
};

enum { CALLBACKS_TABLE = 1, CORE_MODULE = 1, DOMAIN_MODULE = 5 };
enum { PAYLOAD_MODULE = 2, PAYLOAD_LAYOUT = 0x0104 };

struct callbacks {
    size_t size;
    int (*get_slots)(int module, void ****slots, unsigned *count);
};

struct extension {
    uint16_t version, size, module, layout;
    size_t segment_count;
    struct {
        size_t id, count;
        void **slots;
    } * segments;
};

static bool fill_module(const struct callbacks *callbacks, int module, void *const *functions,
                        size_t function_count)
{
    void ***slots;
    unsigned count;

    if (!callbacks->get_slots(module, &slots, &count))
        return false;
    for (size_t id = 0; id < function_count && id < count; id++)
        if (functions[id] && slots[id])
            *slots[id] = functions[id];
    return true;
}

/* Each library has its own copy of NVTX, and each copy calls this once. 0 is failure. */
EXPORTED int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id))
{
    const struct callbacks *callbacks = get_table(CALLBACKS_TABLE);

    if (!callbacks || callbacks->size < sizeof(*callbacks) ||
        !fill_module(callbacks, CORE_MODULE, core_functions, COUNT_OF(core_functions)))
        return 0;
    fill_module(callbacks, DOMAIN_MODULE, domain_functions, COUNT_OF(domain_functions));
    return 1;
}

EXPORTED int InitializeInjectionNvtxExtension(const struct extension *extension)
{
    if (extension->module != PAYLOAD_MODULE || extension->layout != PAYLOAD_LAYOUT ||
        !extension->segment_count)
        return 1;
    for (size_t id = 0; id < COUNT_OF(payload_functions) && id < extension->segments->count; id++)
        if (payload_functions[id])
            extension->segments->slots[id] = payload_functions[id];
    return 1;
}
