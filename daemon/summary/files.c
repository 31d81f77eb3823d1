/* A summary's busiest files. When the table is full, the quieter half is forgotten. */
#include "state.h"
#include "summary.h"

#define FILES_KEPT 1024

static int busier_first(const void *left, const void *right)
{
    const struct file_row *a = *(struct file_row *const *)left;
    const struct file_row *b = *(struct file_row *const *)right;

    return (a->weight < b->weight) - (a->weight > b->weight);
}

struct file_row **files_ranked(struct summary *summary)
{
    struct file_row **ranked = must(calloc(HASH_COUNT(summary->files) + 1, sizeof(*ranked)));
    size_t count = 0;

    for (struct file_row *file = summary->files; file; file = file->hh.next) {
        file->weight = call_counts_weight(&file->counts, &summary->total);
        ranked[count++] = file;
    }
    qsort(ranked, count, sizeof(*ranked), busier_first);
    return ranked;
}

static void forget_quiet_files(struct summary *summary)
{
    AUTO_FREE struct file_row **ranked = files_ranked(summary);

    for (size_t i = FILES_KEPT; ranked[i] && summary->files; i++) {
        HASH_DEL(summary->files, ranked[i]);
        free(ranked[i]);
    }
    summary->has_forgotten_files = true;
    summary->generation++;
}

struct file_row *file_find(struct summary *summary, unsigned mount, const char *path, uint64_t hash)
{
    char name[SHORT_NAME_SIZE];
    struct file_row *file;

    TABLE_FIND(summary->files, hash, file);
    if (file)
        return file;
    if (HASH_COUNT(summary->files) >= 2 * FILES_KEPT)
        forget_quiet_files(summary);
    size_t size = name_shorten(name, path, strlen(path)) + 1;

    file = must(malloc(sizeof(*file) + size));
    *file =
        (struct file_row){.hash = hash, .mount = mount, .is_partial = summary->has_forgotten_files};
    memcpy(file->path, name, size);
    TABLE_ADD(summary->files, hash, file);
    return file;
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
