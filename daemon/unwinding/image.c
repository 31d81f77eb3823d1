#include "image.h"

#include "daemon/kernel/images.h"
#include "daemon/kernel/tables.h"
#include "lib/base/proc.h"
#include "visit.h"

#include <fcntl.h>
#include <sys/param.h>

#define STUCK_NS (2 * NS_PER_SECOND)
#define SURVEY_TRIES 3
#define MINOR_BITS 20 /* in the kernel's own device numbers */
#define DELETED " (deleted)"
#define VDSO "[vdso]"
#define PATH_KEPT_MAX 1024
#define USERS_MAPPINGS_MAX (1 << 18)

static uint64_t last_mapping_id;

struct image *image_new(uint64_t id, const struct image_user *user, int proc, uint64_t patience_ns)
{
    struct image *image = NEW(struct image);
    const struct process_entry *entry = proc < 0 ? kernel_process(IMAGE_PROCESS(id)) : NULL;

    *image = (struct image){
        .id = id, .user = *user, .proc = proc, .patience_ns = patience_ns, .has_news = true};
    for (int i = 0; i < ANCESTORS && entry; i++) {
        for (int view = 0; view < VIEWS; view++)
            if (entry->views[view].pid == entry->daemon_pid)
                image->outer_ancestor = entry->views[view].ppid;
        image->ancestors[i] = entry->parent;
        entry = entry->parent ? kernel_process(entry->parent) : NULL;
    }
    return image;
}

static bool is_full(const struct image *image)
{
    return image->count >= MAPPINGS_MAX ||
           (image->count_of_user && *image->count_of_user >= USERS_MAPPINGS_MAX);
}

static void drop_file(struct image *image, struct mapped_file *file)
{
    if (image->count_of_user)
        --*image->count_of_user;
    if (!--file->references)
        free(file);
}

static void clear(struct image *image)
{
    while (image->count)
        drop_file(image, image->files[--image->count]);
    free(image->mappings);
    free(image->files);
    image->mappings = NULL;
    image->files = NULL;
    image->has_news = true;
}

void image_free(struct image *image)
{
    clear(image);
    free(image->note);
    free(image);
}

/* Adds a reference to the file. */
static void insert(struct image *image, size_t index, const struct mapping *mapping,
                   struct mapped_file *file)
{
    size_t later = image->count++ - index;

    image->mappings = must(reallocarray(image->mappings, image->count, sizeof(*mapping)));
    image->files = must(reallocarray(image->files, image->count, sizeof(void *)));
    memmove(image->mappings + index + 1, image->mappings + index, later * sizeof(*mapping));
    memmove(image->files + index + 1, image->files + index, later * sizeof(void *));
    image->mappings[index] = *mapping;
    image->files[index] = file;
    file->references++;
    if (image->count_of_user)
        ++*image->count_of_user;
    image->has_news = true;
}

static void remove_at(struct image *image, size_t index)
{
    size_t later = --image->count - index;

    drop_file(image, image->files[index]);
    memmove(image->mappings + index, image->mappings + index + 1, later * sizeof(struct mapping));
    memmove(image->files + index, image->files + index + 1, later * sizeof(void *));
}

/* Returns where the range belongs. What lies around it stays: a page of libc may have been patched.
 */
static size_t vacate(struct image *image, uint64_t start, uint64_t end)
{
    size_t index = 0;

    while (index < image->count && image->mappings[index].end <= start)
        index++;
    while (index < image->count && image->mappings[index].start < end) {
        struct mapping after = image->mappings[index];

        if (after.end > end && !is_full(image)) {
            after.offset += end - after.start;
            after.start = end;
            insert(image, index + 1, &after, image->files[index]);
        }
        if (image->mappings[index].start < start)
            image->mappings[index++].end = start;
        else
            remove_at(image, index);
        image->has_news = true;
    }
    return index;
}

/* `file` is all but its path. */
static void add(struct image *image, struct mapping mapping, const struct mapped_file *file,
                const char *path)
{
    size_t index = vacate(image, mapping.start, mapping.end);
    size_t length = strlen(path) < PATH_KEPT_MAX ? strlen(path) : 0;

    if ((!file->inode && !(mapping.flags & MAPPING_IS_VDSO)) || is_full(image))
        return;
    struct mapped_file *kept = must(calloc(1, sizeof(*kept) + length + 1));

    *kept = *file;
    kept->first_image = image->id;
    snprintf(kept->path, length + 1, "%s", path);
    mapping.id = INCREASE(last_mapping_id, 1);
    snprintf(mapping.name, sizeof(mapping.name), "%.*s", MODULE_NAME_MAX - 1, basename(path));
    insert(image, index, &mapping, kept);
}

void image_inherit(struct image *image, const struct image *parent, uint32_t mappings)
{
    image->parent = parent->id;
    if (image->known || parent->known < mappings)
        return;
    for (size_t i = 0; i < parent->count && !is_full(image); i++)
        if (parent->mappings[i].since <= mappings)
            insert(image, image->count, &parent->mappings[i], parent->files[i]);
    /* What the parent learnt only later may be missing. */
    image->known = parent->surveyed <= mappings ? mappings : 0;
}

void image_add_mapping(struct image *image, const struct mapping_record *record)
{
    uint32_t number = record->image.mappings;
    struct path path;

    if (number <= image->surveyed)
        return;
    if (record->is_first)
        clear(image);
    if (record->is_first || number == image->known + 1)
        image->known = number;
    path_from_components(&path, (const char *)(record + 1), record->path.walked,
                         record->path.truncated);
    add(image,
        (struct mapping){
            .start = record->start,
            .end = record->end,
            .offset = record->offset,
            .since = number,
            .flags = (record->is_first ? MAPPING_IS_PROGRAM : 0) |
                     (record->is_vdso ? MAPPING_IS_VDSO : 0),
        },
        &(struct mapped_file){.device = record->device,
                              .inode = record->inode,
                              .size = record->size,
                              .modified_s = record->modified_s},
        record->is_vdso ? VDSO : path.text);
}

static int open_process(uint32_t serial)
{
    const struct process_entry *entry = serial ? kernel_process(serial) : NULL;

    return entry ? kernel_open_process(entry, 0) : -ESRCH;
}

static int image_open_proc(const struct image *image)
{
    return image->proc >= 0 ? fcntl(image->proc, F_DUPFD_CLOEXEC, 0)
                            : open_process(IMAGE_PROCESS(image->id));
}

/* To the process of image `id`, if it runs that program still. */
static struct visit *visit(struct image *image, uint64_t id, struct visit plan)
{
    if (now_ns() < image->stuck_until_ns)
        return NULL;
    AUTO_CLOSE int proc =
        id == image->id ? image_open_proc(image) : open_process(IMAGE_PROCESS(id));

    plan.proc = proc;
    plan.user = image->user;
    struct visit *made = visit_make(plan, image->patience_ns);

    if (!made && errno == ETIMEDOUT)
        image->stuck_until_ns = now_ns() + STUCK_NS;
    if (made && image->proc < 0 && !kernel_runs_image(proc, id))
        visit_free(&made);
    return made;
}

/* "start-end modes offset major:minor inode path" */
static char *parse_maps_line(char *line, struct mapping *mapping, struct mapped_file *file)
{
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + 1, &line, 16);
    mapping->offset = strtoull(strchrnul(line + 1, ' '), &line, 16);
    file->device = strtoul(line, &line, 16) << MINOR_BITS;
    file->device |= strtoul(line + !!*line, &line, 16);
    file->inode = strtoull(line, &line, 10);
    line += strspn(line, " ");
    if (ends_with(line, DELETED))
        line[strlen(line) - strlen(DELETED)] = '\0';
    return line;
}

static ssize_t find_same(const struct image *image, const struct mapping *mapping, uint64_t inode)
{
    for (size_t i = 0; i < image->count; i++)
        if (image->mappings[i].start == mapping->start &&
            image->mappings[i].offset == mapping->offset && image->files[i]->inode == inode)
            return i;
    return -1;
}

static void take_maps(struct image *image, const struct visit *visit, uint32_t count)
{
    struct image earlier = *image;

    image->mappings = NULL;
    image->files = NULL;
    image->count = 0;
    image->known = image->surveyed = count;
    image->has_news = true;
    for (char *rest = visit->maps, *line; (line = strsep(&rest, "\n")) && *line;) {
        struct mapping mapping = {.since = count};
        struct mapped_file file = {};
        const char *path = parse_maps_line(line, &mapping, &file);
        ssize_t same = find_same(&earlier, &mapping, file.inode);

        if (mapping.start <= visit->program_code && visit->program_code < mapping.end)
            mapping.flags = MAPPING_IS_PROGRAM;
        else if (equals(path, VDSO))
            mapping.flags = MAPPING_IS_VDSO;
        if (same < 0) {
            add(image, mapping, &file, path);
        } else if (image->count < MAPPINGS_MAX - 1) {
            earlier.mappings[same].end = mapping.end;
            insert(image, vacate(image, mapping.start, mapping.end), &earlier.mappings[same],
                   earlier.files[same]);
        }
    }
    clear(&earlier);
}

static uint32_t mappings_now(const struct image *image)
{
    return image->proc >= 0 ? 1 : kernel_image_mappings(image->id);
}

bool image_catch_up(struct image *image, uint32_t mappings)
{
    for (int i = 0; i < SURVEY_TRIES && image->known < mappings; i++) {
        uint32_t count = mappings_now(image);
        AUTO_VISIT struct visit *made =
            count ? visit(image, image->id, (struct visit){.purpose = VISIT_MAPS}) : NULL;

        if (!made || !made->maps || !*made->maps)
            break;
        if (mappings_now(image) == count)
            take_maps(image, made, count);
    }
    return image->known >= mappings;
}

int image_open_memory(struct image *image)
{
    AUTO_VISIT struct visit *made =
        visit(image, image->id, (struct visit){.purpose = VISIT_MEMORY});

    return made ? take_fd(&made->fd) : -ESRCH;
}

static int open_root_of(void *pid)
{
    AUTO_CLOSE int proc = proc_open(*(pid_t *)pid);

    return openat(proc, "root", O_PATH | O_CLOEXEC);
}

/* Any will do, since what is found there is checked. */
int image_open_root(const struct image *image)
{
    const struct credentials user = {
        .uid = image->user.uid, .gid = image->user.gid, .privileged = !image->user.is_plain};
    int root = -1;

    for (int i = -1; i < ANCESTORS && root < 0; i++) {
        AUTO_CLOSE int proc = i < 0 ? image_open_proc(image) : open_process(image->ancestors[i]);

        root = openat(proc, "root", O_PATH | O_CLOEXEC);
    }
    /* As the user, since that pid may be another's by now. */
    if (root < 0)
        root = act_as(&user, open_root_of, &(pid_t){image->outer_ancestor});
    if (root < 0)
        root = open_root_of(&(pid_t){1}); /* the service's own hides /home */
    return root >= 0 ? root : open("/", O_PATH | O_CLOEXEC);
}

gid_t *image_find_groups(const struct image *image, size_t *count)
{
    gid_t *groups = NULL;

    *count = 0;
    for (int i = -1; i <= ANCESTORS && !groups; i++) {
        AUTO_CLOSE int proc = i < 0           ? image_open_proc(image)
                              : i < ANCESTORS ? open_process(image->ancestors[i])
                                              : proc_open(image->outer_ancestor);

        groups = visit_find_groups(proc, image->user.uid, count);
    }
    return groups;
}

int image_open_file(struct image *image, size_t index, bool *is_certain)
{
    const struct mapping *mapping = &image->mappings[index];
    const struct visit plan = {.purpose = VISIT_FILE, .start = mapping->start, .end = mapping->end};
    AUTO_VISIT struct visit *made = visit(image, image->id, plan);

    *is_certain = made && made->fd >= 0 && mappings_now(image) == image->known;
    if ((!made || made->fd < 0) && image->files[index]->first_image != image->id) {
        visit_free(&made);
        made = visit(image, image->files[index]->first_image, plan);
    }
    return made ? take_fd(&made->fd) : -ESRCH;
}
