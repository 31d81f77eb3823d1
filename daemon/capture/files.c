#include "files.h"

#include "daemon/kernel/tables.h"

#define SWEEP_FROM 1024 /* open files */
#define SWEEP_EVERY 100 /* collections */

/* Most names are the first one's kernel path, and share its copy. */
static size_t size_beside(const char *first, const char *text)
{
    return text == first || equals(text, first) ? 0 : strlen(text) + 1;
}

static const char *copy_beside(const char *first, const char *text, char **end)
{
    size_t size = size_beside(first, text);

    *end = mempcpy(*end, text, size);
    return size ? *end - size : first;
}

struct file *file_new(struct allowance *memory, uint64_t id, uint64_t address, const char *fstype,
                      const struct file_name *names, size_t count)
{
    const char *first = names[0].kernel_path;
    size_t size = sizeof(struct file) + count * sizeof(*names) + strlen(first) + 1;

    for (size_t i = 0; i < count; i++)
        size += size_beside(first, names[i].path) + size_beside(first, names[i].kernel_path);
    struct file *file = allowance_take(memory, size);
    char *text = (char *)&file->names[count], *end = stpcpy(text, first) + 1;

    *file = (struct file){.id = id,
                          .address = address,
                          .name_count = count,
                          .references = 1,
                          .size = size,
                          .memory = memory};
    memcpy(file->fstype, fstype, strnlen(fstype, FSTYPE_MAX - 1));
    for (size_t i = 0; i < count; i++) {
        file->names[i] = names[i];
        file->names[i].path = copy_beside(text, names[i].path, &end);
        file->names[i].kernel_path = copy_beside(text, names[i].kernel_path, &end);
    }
    return file;
}

struct file *file_hold(struct file *file)
{
    if (file)
        INCREASE(file->references, 1);
    return file;
}

void file_drop(struct file **file)
{
    if (*file && !INCREASE((*file)->references, -1))
        allowance_give_back((*file)->memory, *file, (*file)->size);
    *file = NULL;
}

const struct file_name *file_name_in(const struct file *file, uint32_t recording)
{
    for (size_t i = 1; i < file->name_count; i++)
        if (file->names[i].recording == recording)
            return &file->names[i];
    return &file->names[0];
}

void files_init(struct files *files, unsigned share)
{
    *files = (struct files){.mutex = PTHREAD_MUTEX_INITIALIZER, .share = share};
}

/* The kernel counts a CPU's files from bit 16 up. Those opened in a row so lie side by side. */
static uint64_t key_of(uint64_t id)
{
    return id >> 18 << 18 | (id & 0xffff) << 2 | (id >> 16 & 3);
}

static void take_out(struct files *files, struct file *file)
{
    if (file->closed_ns) {
        DL_DELETE(files->closed, file);
        files->closed_count--;
    }
    number_map_remove(&files->by_id, key_of(file->id));
    file_drop(&file);
}

void files_destroy(struct files *files)
{
    struct file *file;

    foreach_in_map (file, &files->by_id) {
        if (!file->closed_ns && file->address)
            kernel_forget_file(files->share, file->address);
        file_drop(&file);
    }
    number_map_clear(&files->by_id);
    files->closed = NULL;
    files->closed_count = 0;
}

static void mark_closed(struct files *files, struct file *file)
{
    if (!file || file->closed_ns)
        return;
    STORE(file->closed_ns, now_ns());
    DL_APPEND(files->closed, file);
    files->closed_count++;
}

void files_add(struct files *files, struct file *file)
{
    LOCKED(&files->mutex);
    struct file *earlier = number_map_find(&files->by_id, key_of(file->id));

    file->born = LOAD(files->age);
    if (earlier) {
        file->version = earlier->version + 1;
        if (earlier->closed_ns)
            mark_closed(files, file);
        STORE(earlier->is_superseded, true);
        take_out(files, earlier);
    }
    number_map_put(&files->by_id, key_of(file->id), file_hold(file));
}

void files_disown(struct files *files, uint64_t id)
{
    LOCKED(&files->mutex);
    struct file *file = number_map_find(&files->by_id, key_of(id));

    if (file) {
        STORE(file->is_superseded, true);
        take_out(files, file);
    }
}

struct file *files_find(struct files *files, uint64_t id)
{
    LOCKED(&files->mutex);

    return file_hold(number_map_find(&files->by_id, key_of(id)));
}

void files_close(struct files *files, uint64_t id)
{
    LOCKED(&files->mutex);

    mark_closed(files, number_map_find(&files->by_id, key_of(id)));
}

struct candidate {
    uint64_t id, address;
};

/* Not the newest, which the kernel enters in its tables only after it has announced them. */
static struct candidate *list_candidates(struct files *files, size_t *count)
{
    LOCKED(&files->mutex);
    struct candidate *list = must(calloc(files->by_id.count + 1, sizeof(*list)));
    struct file *file;

    foreach_in_map (file, &files->by_id)
        if (!file->closed_ns && files->age - file->born > 1)
            list[(*count)++] = (struct candidate){file->id, file->address};
    return list;
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

/* Closes the files whose close we never saw, as at exit, and folders that all have left. */
static void sweep(struct files *files)
{
    size_t count = 0, folder_count = 0;
    AUTO_FREE struct candidate *candidates = list_candidates(files, &count);
    AUTO_FREE uint64_t *folders = must(malloc(PROCESS_SLOTS * sizeof(*folders)));
    const struct process_entry *process;
    bool has_lost_a_name = false;

    foreach_process_of (share, process, files->share)
        folders[folder_count++] = LOAD(process->cwd_id);
    qsort(folders, folder_count, sizeof(*folders), compare_ids);
    files->swept_count = 0;
    files->swept_age = files->age;
    for (struct candidate *file = candidates; file < candidates + count; file++) {
        int is_open = file->address ? kernel_check_file(files->share, file->address, file->id)
                                    : !!bsearch(&file->id, folders, folder_count, sizeof(*folders),
                                                compare_ids);

        has_lost_a_name |= is_open == -EAGAIN;
        if (is_open > 0)
            files->swept_count++;
        else
            files_close(files, file->id);
    }
    foreach_process_of (share, process, files->share) {
        kernel_expire_files(process->serial); /* a thread may have one of those ids cached */
        for (int place = 0; has_lost_a_name && place < PLACES; place++)
            if (LOAD(process->present) >> place & 1)
                kernel_note_lost_name(process->places[place].recording);
    }
}

/* Returns how many are open. */
static size_t free_closed(struct files *files, uint64_t before_ns)
{
    LOCKED(&files->mutex);

    while (files->closed && files->closed->closed_ns < before_ns)
        take_out(files, files->closed);
    return files->by_id.count - files->closed_count;
}

void files_collect(struct files *files, uint64_t seen_by_all_ns)
{
    size_t open = free_closed(files, seen_by_all_ns);

    INCREASE(files->age, 1);
    if (open >= SWEEP_FROM &&
        (open >= 2 * files->swept_count || files->age - files->swept_age >= SWEEP_EVERY))
        sweep(files);
}
