/* A summary's busiest files. When the table is full, the quieter half is forgotten. */
#include "state.h"
#include "summary.h"

#define FILES_KEPT 1024
#define FILES_MAX ((size_t)2 * FILES_KEPT)

static int busier_first(const void *left, const void *right)
{
    const struct file_row *a = *(struct file_row *const *)left;
    const struct file_row *b = *(struct file_row *const *)right;

    return (a->weight < b->weight) - (a->weight > b->weight);
}

static void weigh(struct summary *summary)
{
    for (size_t i = 0; i < summary->files_by_hash.count; i++)
        summary->files[i]->weight = call_counts_weight(&summary->files[i]->counts, &summary->total);
}

struct file_row **files_ranked(struct summary *summary)
{
    size_t count = summary->files_by_hash.count;
    struct file_row **ranked = must(calloc(count + 1, sizeof(*ranked)));

    weigh(summary);
    for (size_t i = 0; i < count; i++)
        ranked[i] = summary->files[i];
    qsort(ranked, count, sizeof(*ranked), busier_first);
    return ranked;
}

/*
 * The greatest weight that FILES_KEPT rows reach. Weights are not negative, so they are in the
 * order of their bits, and it is found a byte at a time with no sorting. `above` counts those
 * beyond it.
 */
static uint64_t least_weight_kept(const uint64_t weights[FILES_MAX], size_t *above)
{
    uint64_t candidates[FILES_MAX], least = 0;
    size_t count = FILES_MAX;

    memcpy(candidates, weights, sizeof(candidates));
    *above = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
        uint16_t with_byte[256] = {};
        size_t left = 0;
        uint8_t byte = UINT8_MAX;

        for (size_t i = 0; i < count; i++)
            with_byte[(uint8_t)(candidates[i] >> shift)]++;
        while (*above + with_byte[byte] < FILES_KEPT)
            *above += with_byte[byte--];
        least |= (uint64_t)byte << shift;
        for (size_t i = 0; i < count; i++) {
            candidates[left] = candidates[i];
            left += (uint8_t)(candidates[i] >> shift) == byte;
        }
        count = left;
    }
    return least;
}

/* Of those that weigh the same, the earlier stay. */
static void forget_quiet_files(struct summary *summary)
{
    uint64_t weights[FILES_MAX];
    size_t above, kept = 0;

    weigh(summary);
    for (size_t i = 0; i < FILES_MAX; i++)
        memcpy(&weights[i], &summary->files[i]->weight, sizeof(weights[i]));
    uint64_t least = least_weight_kept(weights, &above);

    for (size_t i = 0; i < FILES_MAX; i++) {
        struct file_row *file = summary->files[i];

        if (weights[i] > least || (weights[i] == least && above++ < FILES_KEPT)) {
            summary->files[kept++] = file;
        } else {
            number_map_remove(&summary->files_by_hash, file->hash);
            free(file);
        }
    }
    summary->has_forgotten_files = true;
    summary->generation++;
}

struct file_row *file_find(struct summary *summary, unsigned mount, const char *path, uint64_t hash)
{
    char name[SHORT_NAME_SIZE];
    struct file_row *file = number_map_find(&summary->files_by_hash, hash);

    if (file)
        return file;
    if (!summary->files)
        summary->files = must(calloc(FILES_MAX, sizeof(*summary->files)));
    if (summary->files_by_hash.count == FILES_MAX)
        forget_quiet_files(summary);
    size_t size = name_shorten(name, path, strlen(path)) + 1;

    file = must(malloc(sizeof(*file) + size));
    *file =
        (struct file_row){.hash = hash, .mount = mount, .is_partial = summary->has_forgotten_files};
    memcpy(file->path, name, size);
    summary->files[summary->files_by_hash.count] = file;
    number_map_put(&summary->files_by_hash, hash, file);
    return file;
}

void file_rows_free(struct summary *summary)
{
    for (size_t i = 0; i < summary->files_by_hash.count; i++)
        free(summary->files[i]);
    free(summary->files);
    number_map_clear(&summary->files_by_hash);
}

json_t *summary_list_files(struct summary *summary)
{
    LOCKED(&summary->mutex);
    AUTO_FREE struct file_row **ranked = files_ranked(summary);
    json_t *files = json_array();

    for (size_t i = 0; i < FILES_LISTED && ranked[i]; i++) {
        const struct file_row *file = ranked[i];
        json_t *json = json_pack("{so}", "path", json_name(file->path));
        const struct activity activity = {
            .events = file->counts.calls,
            .bytes_read = file->bytes[CLASS_READ],
            .bytes_written = file->bytes[CLASS_WRITE],
            .mapped_bytes = file->bytes[CLASS_MAPPED],
            .layers[LAYER_POSIX] = {file->counts.calls, file->counts.ns},
        };

        activity_to_json(&activity, json);
        json_array_append_new(files, json);
    }
    return files;
}
