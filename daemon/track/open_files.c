#include "open_files.h"

#include "daemon/kernel/programs.h"
#include "lib/base/hash_table.h"
#include "progress.h"

#define SWEEP_FROM 1024 /* open files */
#define SWEEP_EVERY 100 /* collections */

struct open_file {
    uint64_t id;
    uint64_t address;
    uint64_t closed_ns;
    struct open_file *prev, *next;
    UT_hash_handle hh;
    uint16_t kernel_path_at; /* 0 if the two paths are one */
    uint16_t mount_length;
    uint32_t born; /* the table's age then */
    bool spelt_as_data, name_is_lost;
    char fstype[FSTYPE_MAX];
    char paths[];
};

void open_files_init(struct open_files *files, uint32_t recording)
{
    *files = (struct open_files){.mutex = PTHREAD_MUTEX_INITIALIZER, .recording = recording};
}

void open_files_destroy(struct open_files *files)
{
    LOCKED(&files->mutex);

    files->closed = NULL;
    files->closed_count = 0;
    for (struct open_file *file = files->by_id; file; file = file->hh.next)
        if (!file->closed_ns && file->address)
            kernel_forget_file(files->recording, file->address);
    TABLE_FREE(files->by_id);
}

void open_files_add(struct open_files *files, uint64_t id, uint64_t address,
                    const struct file_name *name)
{
    size_t path_size = name->path.length + 1;
    size_t kernel_size =
        equals(name->path.text, name->kernel_path.text) ? 0 : name->kernel_path.length + 1;
    struct open_file *file = must(malloc(sizeof(*file) + path_size + kernel_size));

    *file = (struct open_file){
        .id = id,
        .address = address,
        .kernel_path_at = kernel_size ? path_size : 0,
        .mount_length = name->mount_length,
        .born = LOAD(files->age),
        .spelt_as_data = name->spelt_as_data,
        .name_is_lost = name->name_is_lost,
    };
    memcpy(file->fstype, name->fstype, FSTYPE_MAX);
    memcpy(mempcpy(file->paths, name->path.text, path_size), name->kernel_path.text, kernel_size);
    LOCKED(&files->mutex);

    TABLE_ADD(files->by_id, id, file);
}

bool open_files_find(struct open_files *files, uint64_t id, struct file_name *name)
{
    LOCKED(&files->mutex);
    struct open_file *file;

    TABLE_FIND(files->by_id, id, file);
    if (!file)
        return false;
    path_set(&name->path, file->paths);
    path_set(&name->kernel_path, file->paths + file->kernel_path_at);
    name->mount_length = file->mount_length;
    name->spelt_as_data = file->spelt_as_data;
    name->name_is_lost = file->name_is_lost;
    name->doubtful = false;
    memcpy(name->fstype, file->fstype, FSTYPE_MAX);
    return true;
}

static uint64_t take_out(struct open_files *files, uint64_t id)
{
    LOCKED(&files->mutex);
    struct open_file *file;

    TABLE_FIND(files->by_id, id, file);
    if (!file || file->closed_ns)
        return 0;
    uint64_t address = file->address;

    HASH_DEL(files->by_id, file);
    free(file);
    return address;
}

/* A shard that looks in between waits, as for any file that it does not know yet. */
void open_files_rename(struct open_files *files, uint64_t id, const struct file_name *name)
{
    uint64_t address = take_out(files, id);

    if (address)
        open_files_add(files, id, address, name);
}

static void mark_closed(struct open_files *files, struct open_file *file)
{
    if (!file || file->closed_ns)
        return;
    file->closed_ns = now_ns();
    DL_APPEND(files->closed, file);
    files->closed_count++;
}

void open_files_close(struct open_files *files, uint64_t id)
{
    LOCKED(&files->mutex);
    struct open_file *file;

    TABLE_FIND(files->by_id, id, file);
    mark_closed(files, file);
}

struct candidate {
    uint64_t id, address;
};

/* Not the newest, which the kernel enters in its tables only after it has announced them. */
static struct candidate *list_candidates(struct open_files *files, size_t *count)
{
    LOCKED(&files->mutex);
    struct candidate *list = must(calloc(HASH_COUNT(files->by_id) + 1, sizeof(*list)));

    for (struct open_file *file = files->by_id; file; file = file->hh.next)
        if (!file->closed_ns && files->age - file->born > 1)
            list[(*count)++] = (struct candidate){file->id, file->address};
    return list;
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

/* Closes the files whose close we never saw, as at exit, and folders that every process has left.
 */
static void sweep(struct open_files *files)
{
    size_t count = 0, folder_count = 0;
    AUTO_FREE struct candidate *candidates = list_candidates(files, &count);
    AUTO_FREE uint64_t *folders = must(malloc(PROCESS_SLOTS * sizeof(*folders)));
    struct process_entry *process;

    kernel_foreach_process (process, files->recording)
        folders[folder_count++] = LOAD(process->cwd_id);
    qsort(folders, folder_count, sizeof(*folders), compare_ids);
    files->swept_count = 0;
    files->swept_age = files->age;
    for (struct candidate *file = candidates; file < candidates + count; file++) {
        if (file->address
                ? kernel_holds_file(files->recording, file->address, file->id)
                : !!bsearch(&file->id, folders, folder_count, sizeof(*folders), compare_ids))
            files->swept_count++;
        else
            open_files_close(files, file->id);
    }
    /* A thread may still have one of those ids cached. */
    kernel_foreach_process (process, files->recording)
        INCREASE(process->file_epoch, 1);
}

/* Returns how many are open. */
static size_t free_closed(struct open_files *files)
{
    uint64_t seen_by_all_ns = progress_of_all(NO_SHARD);
    LOCKED(&files->mutex);

    while (files->by_id && files->closed && files->closed->closed_ns < seen_by_all_ns) {
        struct open_file *file = files->closed;

        DL_DELETE(files->closed, file);
        HASH_DEL(files->by_id, file);
        files->closed_count--;
        free(file);
    }
    return HASH_COUNT(files->by_id) - files->closed_count;
}

void open_files_collect(struct open_files *files)
{
    size_t open = free_closed(files);

    INCREASE(files->age, 1);
    if (open >= SWEEP_FROM &&
        (open >= 2 * files->swept_count || files->age - files->swept_age >= SWEEP_EVERY))
        sweep(files);
}
