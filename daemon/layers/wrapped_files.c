#include "wrapped_files.h"

#include "daemon/pfw/json.h"

#define FILES_MAX 4096 /* past it, the oldest goes by its path alone */

struct wrapped_file {
    uint64_t hash; /* of the wrapper's path */
    struct file *file;
    UT_hash_handle hh;
};

void wrapped_files_note_open(struct wrapped_files *files, struct allowance *memory, uint32_t tid,
                             uint64_t end_ns, const struct target *target)
{
    struct recent_open *recent = &files->recent[files->next++ % RECENT_OPENS];

    target_free(&recent->target, memory);
    *recent = (struct recent_open){tid, end_ns, target_keep(target, memory)};
}

static bool has_base_name(const struct target *target, const char *name)
{
    if (target_has_path(target))
        return target->path.typed && equals(basename(target->bytes + target->path.walked), name);
    for (size_t i = 0; target->file && i < target->file->name_count; i++)
        if (equals(basename(target->file->names[i].path), name))
            return true;
    return false;
}

/* A library opens other files meanwhile, such as its plugins. */
static const struct target *open_within(const struct wrapped_files *files, const char *path,
                                        const struct event *call)
{
    for (unsigned age = 1; age <= RECENT_OPENS; age++) {
        const struct recent_open *recent = &files->recent[(files->next - age) % RECENT_OPENS];

        if (recent->tid == call->tid[0] && recent->end_ns >= call->start_ns &&
            recent->end_ns <= call->end_ns && has_base_name(&recent->target, basename(path)))
            return &recent->target;
    }
    return NULL;
}

static void forget(struct wrapped_files *files, struct allowance *memory,
                   struct wrapped_file *known)
{
    HASH_DEL(files->by_path, known);
    file_drop(&known->file);
    allowance_give_back(memory, known, sizeof(*known));
}

struct target wrapped_files_open(struct wrapped_files *files, struct allowance *memory,
                                 const char *path, const struct event *call)
{
    const struct target *opened = open_within(files, path, call);
    uint64_t hash = hash_text(path, strlen(path));
    struct wrapped_file *known;

    if (!opened)
        return wrapped_files_find(files, path);
    if (target_has_path(opened)) /* it failed */
        return *opened;
    if (allowance_is_spent(memory))
        return *opened;
    TABLE_FIND(files->by_path, hash, known);
    if (known || HASH_COUNT(files->by_path) == FILES_MAX)
        forget(files, memory, known ?: files->by_path);
    known = allowance_take(memory, sizeof(*known));
    *known = (struct wrapped_file){.hash = hash, .file = file_hold(opened->file)};
    TABLE_ADD(files->by_path, hash, known);
    return *opened;
}

struct target wrapped_files_find(struct wrapped_files *files, const char *path)
{
    size_t length = strlen(path);
    uint64_t hash = hash_text(path, length);
    struct wrapped_file *known;

    TABLE_FIND(files->by_path, hash, known);
    return known ? (struct target){.file = known->file}
                 : (struct target){.path.typed = length + 1, .bytes = path};
}

void wrapped_files_free(struct wrapped_files *files, struct allowance *memory)
{
    while (files->by_path)
        forget(files, memory, files->by_path);
    for (size_t i = 0; i < RECENT_OPENS; i++)
        target_free(&files->recent[i].target, memory);
}
