#include "ledger.h"

#include "lib/base/text.h"

#define FILES_KEPT 8192   /* at twice this, about the quieter half is forgotten */
#define FILES_SAMPLED 255 /* to find that half; so the busiest 128 are always kept */
#define FILES_LISTED 100
#define FOLDER_DEPTH_MAX 16
#define TRACES_LISTED 1000
#define PROBLEMS_LISTED 5
#define RECENT_NS (3 * NS_PER_SECOND)

struct file_activity {
    uint64_t hash;
    uint64_t number, size; /* the first counts the files in the order in which they came */
    uint64_t first_ns, last_ns;
    struct activity activity;
    char path[];
};

json_t *json_name(const char *text)
{
    AUTO_FREE char *valid = valid_utf8(text);

    return json_string(valid);
}

void ledger_init(struct ledger *ledger)
{
    *ledger = (struct ledger){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .traces = json_array(),
        .problems = json_array(),
    };
}

void ledger_destroy(struct ledger *ledger)
{
    struct file_activity *file;

    foreach_in_map (file, &ledger->files)
        free(file);
    number_map_clear(&ledger->files);
    json_decref(ledger->traces);
    json_decref(ledger->problems);
}

void ledger_add_activity(struct ledger *ledger, const struct activity *activity)
{
    LOCKED(&ledger->mutex);

    activity_add(&ledger->total, activity);
}

static int busier_first(const void *left, const void *right, void *recent_since_ns)
{
    const struct file_activity *a = *(struct file_activity *const *)left;
    const struct file_activity *b = *(struct file_activity *const *)right;
    uint64_t since = *(uint64_t *)recent_since_ns;
    uint64_t a_bytes =
        a->activity.bytes_read + a->activity.bytes_written + a->activity.mapped_bytes;
    uint64_t b_bytes =
        b->activity.bytes_read + b->activity.bytes_written + b->activity.mapped_bytes;

    if ((a->last_ns > since) != (b->last_ns > since))
        return a->last_ns > since ? -1 : 1;
    if (a_bytes != b_bytes)
        return a_bytes > b_bytes ? -1 : 1;
    if (a->activity.events != b->activity.events)
        return a->activity.events > b->activity.events ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

/* NULL-terminated. */
static struct file_activity **list_files(struct ledger *ledger)
{
    struct file_activity **files = must(calloc(ledger->files.count + 1, sizeof(*files))), *file;
    size_t count = 0;

    foreach_in_map (file, &ledger->files)
        files[count++] = file;
    return files;
}

static struct file_activity **ranked_files(struct ledger *ledger, uint64_t recent_since_ns)
{
    struct file_activity **ranked = list_files(ledger);

    qsort_r(ranked, ledger->files.count, sizeof(*ranked), busier_first, &recent_since_ns);
    return ranked;
}

/* The map's order is by chance, so its first few are a fair sample. */
static void forget_quiet_files(struct ledger *ledger)
{
    AUTO_FREE struct file_activity **files = list_files(ledger);
    uint64_t since_ns = 0, freed = 0;

    qsort_r(files, FILES_SAMPLED, sizeof(*files), busier_first, &since_ns);
    struct file_activity *median = files[FILES_SAMPLED / 2];

    for (struct file_activity **file = files, **end = files + ledger->files.count; *file; file++) {
        for (int line = 0; file + 8 < end && line < 2; line++) /* they are long out of the cache */
            __builtin_prefetch((char *)file[8] + 64 * line);
        if (busier_first(file, &median, &since_ns) <= 0)
            continue;
        number_map_remove(&ledger->files, (*file)->hash);
        freed += (*file)->size;
        free(*file);
    }
    INCREASE(ledger->files_size, -freed);
}

void ledger_add_file(struct ledger *ledger, uint64_t hash, const char *path,
                     const struct activity *activity, uint64_t soon)
{
    LOCKED(&ledger->mutex);
    struct file_activity *file = number_map_find(&ledger->files, hash);
    uint64_t time_ns = clock_ns(CLOCK_MONOTONIC_COARSE);

    number_map_prefetch(&ledger->files, soon);
    if (file) {
        activity_add(&file->activity, activity);
        file->last_ns = time_ns;
        return;
    }
    if (ledger->files.count >= 2 * FILES_KEPT)
        forget_quiet_files(ledger);
    size_t length = strlen(path), size = sizeof(*file) + length + 2 * sizeof(struct number_slot);

    file = must(malloc(sizeof(*file) + length + 1));
    *file = (struct file_activity){hash, ledger->files_seen++, size, time_ns, time_ns, *activity};
    memcpy(file->path, path, length + 1);
    number_map_put(&ledger->files, hash, file);
    INCREASE(ledger->files_size, size);
}

void ledger_add_trace(struct ledger *ledger, const char *path)
{
    LOCKED(&ledger->mutex);

    if (INCREASE(ledger->trace_count, 1) <= TRACES_LISTED)
        json_array_append_new(ledger->traces, json_name(path));
    if (ledger->listing && json_array_size(ledger->listing) < TRACES_LISTED)
        json_array_append_new(ledger->listing, json_name(path));
}

void ledger_begin_listing(struct ledger *ledger)
{
    LOCKED(&ledger->mutex);

    ledger->listing = json_array();
}

json_t *ledger_end_listing(struct ledger *ledger)
{
    LOCKED(&ledger->mutex);
    json_t *listing = ledger->listing;

    ledger->listing = NULL;
    return listing;
}

json_t *ledger_last_problem(struct ledger *ledger)
{
    LOCKED(&ledger->mutex);

    return json_copy(json_array_get(ledger->problems, json_array_size(ledger->problems) - 1));
}

/* The last is kept too, since it may say where the traces are. */
void ledger_add_problem(struct ledger *ledger, const char *message)
{
    LOCKED(&ledger->mutex);
    json_t *problem = json_name(message), *earlier;
    size_t i;

    json_array_foreach (ledger->problems, i, earlier) {
        if (json_equal(earlier, problem)) {
            json_decref(problem);
            return;
        }
    }
    json_array_remove(ledger->problems, PROBLEMS_LISTED - 1);
    json_array_append_new(ledger->problems, problem);
}

void ledger_withdraw_problem(struct ledger *ledger, const char *message)
{
    LOCKED(&ledger->mutex);
    json_t *problem = json_name(message);

    for (size_t i = json_array_size(ledger->problems); i--;)
        if (json_equal(json_array_get(ledger->problems, i), problem))
            json_array_remove(ledger->problems, i);
    json_decref(problem);
}

void ledger_warn(struct ledger *ledger, struct dft_message *reply)
{
    LOCKED(&ledger->mutex);

    if (json_array_size(ledger->problems))
        dft_message_add(reply, "warning", json_string_value(json_array_get(ledger->problems, 0)));
    else if (LOAD(ledger->lost))
        dft_message_addf(reply, "warning", "%lu events were lost%s; the trace marks where",
                         LOAD(ledger->lost),
                         LOAD(ledger->output_was_full)      ? " to a full disk or quota"
                         : LOAD(ledger->output_fell_behind) ? " to a slow output folder"
                                                            : "");
}

static uint64_t weight_of(const struct file_activity *file)
{
    return file->activity.bytes_read + file->activity.bytes_written + file->activity.events;
}

/* The deepest folder with three quarters of these files' bytes, or NULL. */
static char *main_folder(struct file_activity **files, size_t count)
{
    const char *path = "";
    size_t known = 0;
    uint64_t total = 0;

    for (size_t i = 0; i < count; i++)
        total += weight_of(files[i]);
    for (int depth = 0; depth < FOLDER_DEPTH_MAX; depth++) {
        const char *leader = NULL;
        uint64_t lead = 0, share = 0;
        size_t length = 0;

        /* A majority vote on the next component, and then a count. */
        for (size_t i = 0; i < count; i++) {
            const char *own = files[i]->path;
            const char *end = strncmp(own, path, known) ? NULL : strchr(own + known + !known, '/');
            uint64_t weight = weight_of(files[i]);

            if (!end)
                continue;
            if (leader && !strncmp(own, leader, length)) {
                lead += weight;
            } else if (lead >= weight) {
                lead -= weight;
            } else {
                leader = own;
                length = end + 1 - own;
                lead = weight - lead;
            }
        }
        for (size_t i = 0; leader && i < count; i++)
            share += strncmp(files[i]->path, leader, length) ? 0 : weight_of(files[i]);
        if (!leader || share < total - total / 4)
            break;
        path = leader;
        known = length;
    }
    return known ? must(strndup(path, known - 1)) : NULL;
}

static void add_folder_of_unlisted(struct file_activity **unlisted, uint64_t since_ns,
                                   json_t *object)
{
    size_t count = 0;

    while (unlisted[count] && unlisted[count]->last_ns > since_ns)
        count++;
    AUTO_FREE char *folder = main_folder(unlisted, count);

    if (folder)
        json_object_set_new(object, "other_files_folder", json_name(folder));
}

void ledger_to_json(struct ledger *ledger, json_t *object, bool live)
{
    LOCKED(&ledger->mutex);
    uint64_t time_ns = now_ns();
    AUTO_FREE struct file_activity **ranked = ranked_files(ledger, live ? time_ns - RECENT_NS : 0);
    struct activity total = ledger->total;
    uint64_t unwritten = LOAD(ledger->unwritten);
    json_t *files = json_array();

    for (size_t i = 0; i < FILES_LISTED && ranked[i]; i++) {
        json_t *file = json_pack("{so}", "path", json_name(ranked[i]->path));

        activity_to_json(&ranked[i]->activity, file);
        if (live)
            json_object_set_new(file, "age_seconds",
                                json_real((double)(time_ns - ranked[i]->first_ns) / NS_PER_SECOND));
        json_array_append_new(files, file);
    }
    if (live)
        add_folder_of_unlisted(ranked + json_array_size(files), time_ns - RECENT_NS, object);
    total.events -= unwritten;
    activity_to_json(&total, object);
    set_count(object, "lost_events", LOAD(ledger->lost) + unwritten);
    if (LOAD(ledger->unwrapped))
        set_count(object, "unwrapped", LOAD(ledger->unwrapped));
    set_count(object, "unsupported_calls", LOAD(ledger->unsupported));
    set_count(object, "unfinished_calls", LOAD(ledger->unfinished));
    set_count(object, "wanted_stacks", LOAD(ledger->wanted_stacks));
    set_count(object, "missing_stacks", LOAD(ledger->missing_stacks));
    set_count(object, "mappings", LOAD(ledger->mappings));
    set_count(object, "process_count", LOAD(ledger->processes));
    set_count(object, "trace_count", LOAD(ledger->trace_count));
    set_count(object, "trace_bytes", LOAD(ledger->trace_bytes));
    set_count(object, "traces_left_out", LOAD(ledger->traces_left_out));
    json_object_set_new(object, "output_fell_behind",
                        json_boolean(LOAD(ledger->output_fell_behind)));
    json_object_set_new(object, "output_was_full", json_boolean(LOAD(ledger->output_was_full)));
    json_object_set_new(object, "files", files);
    json_object_set_new(object, "traces", json_deep_copy(ledger->traces));
    json_object_set_new(object, "problems", json_deep_copy(ledger->problems));
}
