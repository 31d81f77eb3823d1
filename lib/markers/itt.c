/* The collector that ITT loads from INTEL_LIBITTNOTIFY64. The layouts and names are its ABI. */
#include "names.h"
#include "ranges.h"

#include <pthread.h>
#include <string.h>

#define MAGIC "\xed\xab\xab\xec\x0d\xee\xda\x30"
#define LAST_BUILD_WITH_SHORT_ROWS 20101001

struct id {
    uint64_t words[3];
};

struct function_row {
    const char *name;
    void **pointer;
    void *initializer;
    void *without_collector;
    int group;
};

struct global {
    char magic[8];
    unsigned long major, minor, build;
    long initialized, mutex_initialized, counter;
    pthread_mutex_t mutex;
    void *library, *error_handler, *paths;
    struct function_row *functions;
};

/* Ranges of different kinds may have the same id. */
enum kind { TASK = 1, REGION, FRAME, EVENT };
enum { U64 = 1, I64, U32, I32, U16, I16, FLOAT, DOUBLE };

static struct name *keep(uint64_t scope, const char *text)
{
    return text ? name_keep(scope, text, strnlen(text, TEXT_MAX)) : NULL;
}

static void *domain_create(const char *text)
{
    return keep(SCOPE_ITT_DOMAIN, text);
}

static void *string_handle_create(const char *text)
{
    return keep(SCOPE_STRING, text);
}

/* A domain that ITT made itself is the same as ours of that name. */
static const struct name *known(const struct itt_domain *domain)
{
    return name_of_handle(domain) ?: keep(SCOPE_ITT_DOMAIN, domain ? domain->text ?: "" : "");
}

static const char *text_of(const struct itt_string *string)
{
    return string ? string->text : NULL;
}

static struct label label_of(const struct itt_domain *domain, const char *name)
{
    return (struct label){name, "itt", {TEXT_TAG("domain", known(domain)->text)}};
}

static uint64_t key_of(enum kind kind, const struct itt_domain *domain, struct id id)
{
    uint64_t key = mix(mix(kind, 0), known(domain)->number);

    for (int i = 0; i < 3; i++)
        key = mix(key, id.words[i]);
    return key;
}

/* 0 for ITT's null id, which stands for the current task. */
static uint64_t task_key(const struct itt_domain *domain, struct id id)
{
    return id.words[0] | id.words[1] | id.words[2] ? key_of(TASK, domain, id) : 0;
}

static void task_begin(const struct itt_domain *domain, struct id id, struct id parent,
                       const struct itt_string *name)
{
    struct label label = label_of(domain, text_of(name));

    (void)parent;
    range_push(known(domain), &label, task_key(domain, id));
}

static void task_begin_fn(const struct itt_domain *domain, struct id id, struct id parent)
{
    task_begin(domain, id, parent, NULL);
}

static void task_end(const struct itt_domain *domain)
{
    range_pop(known(domain));
}

static void start(enum kind kind, const struct itt_domain *domain, struct id id, const char *name)
{
    struct label label = label_of(domain, name);

    range_start(key_of(kind, domain, id), &label);
}

static void task_begin_overlapped(const struct itt_domain *domain, struct id id, struct id parent,
                                  const struct itt_string *name)
{
    (void)parent;
    start(TASK, domain, id, text_of(name));
}

static void task_end_overlapped(const struct itt_domain *domain, struct id id)
{
    range_end(key_of(TASK, domain, id));
}

static void marker(const struct itt_domain *domain, struct id id, const struct itt_string *name)
{
    struct label label = label_of(domain, text_of(name));

    (void)id;
    range_mark(&label);
}

/* The forms with a clock of the program's own. They get the time of the call. */
#define CLOCK __attribute__((unused)) const void *clock, __attribute__((unused)) uint64_t time

static void task_begin_ex(const struct itt_domain *domain, CLOCK, struct id id, struct id parent,
                          const struct itt_string *name)
{
    task_begin(domain, id, parent, name);
}

static void task_begin_fn_ex(const struct itt_domain *domain, CLOCK, struct id id, struct id parent)
{
    task_begin(domain, id, parent, NULL);
}

static void task_begin_overlapped_ex(const struct itt_domain *domain, CLOCK, struct id id,
                                     struct id parent, const struct itt_string *name)
{
    task_begin_overlapped(domain, id, parent, name);
}

static void task_end_overlapped_ex(const struct itt_domain *domain, CLOCK, struct id id)
{
    task_end_overlapped(domain, id);
}

static void marker_ex(const struct itt_domain *domain, CLOCK, struct id id,
                      const struct itt_string *name)
{
    marker(domain, id, name);
}

static void region_begin(const struct itt_domain *domain, struct id id, struct id parent,
                         const struct itt_string *name)
{
    (void)parent;
    start(REGION, domain, id, text_of(name));
}

static void region_end(const struct itt_domain *domain, struct id id)
{
    range_end(key_of(REGION, domain, id));
}

/* To ITT, beginning a frame that is open means nothing. */
static void frame_begin_v3(const struct itt_domain *domain, const struct id *given)
{
    struct id id = given ? *given : (struct id){0};

    if (!range_is_open(key_of(FRAME, domain, id)))
        start(FRAME, domain, id, "frame");
}

static void frame_end_v3(const struct itt_domain *domain, const struct id *given)
{
    range_end(key_of(FRAME, domain, given ? *given : (struct id){0}));
}

static int event_create(const char *text, int length)
{
    size_t limit = length > 0 && length < TEXT_MAX ? length : TEXT_MAX;

    return text ? name_keep(SCOPE_STRING, text, strnlen(text, limit))->number : 0;
}

static uint64_t event_key(int event)
{
    return mix(mix(thread_serial(), EVENT), event);
}

/* An event need not end: one that starts again was a moment. */
static int event_start(int event)
{
    const struct name *name = name_of_number(event);

    range_end_as_mark(event_key(event));
    range_start(event_key(event), &(struct label){name ? name->text : NULL, "itt", {{0}}});
    return 0;
}

static int event_end(int event)
{
    range_end(event_key(event));
    return 0;
}

static struct tag number_tag(const char *key, int type, const void *value)
{
    switch (type) {
    case U64:
        return unsigned_tag(key, *(const uint64_t *)value);
    case I64:
        return INTEGER_TAG(key, *(const int64_t *)value);
    case U32:
        return INTEGER_TAG(key, *(const uint32_t *)value);
    case I32:
        return INTEGER_TAG(key, *(const int32_t *)value);
    case U16:
        return INTEGER_TAG(key, *(const uint16_t *)value);
    case I16:
        return INTEGER_TAG(key, *(const int16_t *)value);
    case FLOAT:
        return REAL_TAG(key, *(const float *)value);
    case DOUBLE:
        return REAL_TAG(key, *(const double *)value);
    default:
        return (struct tag){0};
    }
}

static void metadata_add(const struct itt_domain *domain, struct id id,
                         const struct itt_string *key, int type, size_t count, const void *value)
{
    if (value && count == 1)
        range_tag(known(domain), task_key(domain, id), number_tag(text_of(key), type, value));
}

static void metadata_str_add(const struct itt_domain *domain, struct id id,
                             const struct itt_string *key, const char *text, size_t length)
{
    if (!text)
        return;
    /* With a length, the text need not end in a NUL. */
    bool is_counted = length && length <= DFT_VALUE_MAX;

    range_tag(known(domain), task_key(domain, id),
              TEXT_TAG(text_of(key), is_counted ? strndupa(text, length) : text));
}

/* clang-format off */
#define ROW(function) {"__itt_" #function, function}
static const struct {
    const char *name;
    void *function;
} functions[] = {
    ROW(domain_create), ROW(string_handle_create),
    ROW(task_begin), ROW(task_begin_ex), ROW(task_begin_fn), ROW(task_begin_fn_ex),
    ROW(task_end), {"__itt_task_end_ex", task_end},
    ROW(task_begin_overlapped), ROW(task_begin_overlapped_ex),
    ROW(task_end_overlapped), ROW(task_end_overlapped_ex),
    ROW(marker), ROW(marker_ex),
    ROW(region_begin), ROW(region_end),
    ROW(frame_begin_v3), ROW(frame_end_v3),
    ROW(event_create), ROW(event_start), ROW(event_end),
    ROW(metadata_add), ROW(metadata_str_add),
};
/* clang-format on */

static void *function_for(const struct function_row *row)
{
    for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++)
        if (strcmp(row->name, functions[i].name) == 0)
            return functions[i].function;
    return row->without_collector;
}

/* Each library has its own copy of ITT, and each copy calls this once. */
EXPORTED void __itt_api_init(struct global *global, int groups)
{
    if (!global || memcmp(global->magic, MAGIC, sizeof(global->magic)) != 0 ||
        global->build <= LAST_BUILD_WITH_SHORT_ROWS)
        return;
    for (struct function_row *row = global->functions; row->name; row++)
        *row->pointer = row->group & groups ? function_for(row) : row->without_collector;
}
