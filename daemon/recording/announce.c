#include "announce.h"

#include "member.h"
#include "naming.h"

struct names {
    size_t count;
    struct file_name list[FILE_NAMES_MAX + 1];
    struct path kernel_path;
    uint64_t striped_inode;
    struct naming namings[PLACES];
};

size_t mount_point_length(const struct path *path, uint32_t depth_in_mount)
{
    const char *end = path->text + path->length;

    while (end && depth_in_mount--)
        end = memrchr(path->text, '/', end - path->text);
    return !end || path->text[0] != '/' ? 0 : end - path->text ?: 1;
}

static void begin_with_walk(struct names *names, const struct path_bytes *path, const char *bytes)
{
    path_from_components(&names->kernel_path, bytes, path->walked, path->truncated);
    names->list[0] =
        (struct file_name){.path = names->kernel_path.text, .kernel_path = names->kernel_path.text};
    names->count = 1;
    names->striped_inode = 0;
}

/* Unless the recording has one already. */
static void add_name(struct names *names, const struct file_name *name)
{
    for (size_t i = 1; i < names->count; i++)
        if (names->list[i].recording == name->recording)
            return;
    if (names->count < ARRAY_SIZE(names->list))
        names->list[names->count++] = *name;
}

static void keep_names_of(struct names *names, const struct file *file)
{
    for (size_t i = 1; file && i < file->name_count; i++)
        if (recording_find(file->names[i].recording))
            add_name(names, &file->names[i]);
}

static void add_opened_names(struct names *names, struct process *process, uint8_t audience,
                             const struct target *opened, const char *fstype)
{
    foreach_place (place, audience & process->audience) {
        naming_of_opened(process->members[place]->recording, opened, &names->list[0], fstype,
                         &names->namings[place]);
        trace_expect_name(process->members[place]->trace, names->namings[place].name.path);
        add_name(names, &names->namings[place].name);
    }
}

static void enter(struct process *process, uint64_t id, uint64_t address, const char *fstype,
                  const struct names *names)
{
    struct file *file =
        file_new(&process->share->memory, id, address, fstype, names->list, names->count);

    file->striped_inode = names->striped_inode;
    process_add_file(process, file);
}

int announce_file(struct process *process, const struct file_record *record)
{
    const char *walked = (const char *)(record + 1);
    char fstype[FSTYPE_MAX] = "";
    struct target other = {}; /* its folder, or what was known of it */
    struct names names;
    int result =
        record->opened.typed
            ? process_find_target(process,
                                  &(struct target_record){record->directory_id, 0, record->opened},
                                  walked + record->kernel.walked, &other)
        : record->is_reminder ? process_find_file(process, record->id, &other)
                              : 0;

    if (result)
        return result;
    memcpy(fstype, record->fstype, FSTYPE_MAX - 1);
    begin_with_walk(&names, &record->kernel, walked);
    names.striped_inode = record->striped_inode;
    names.list[0].mount_length = mount_point_length(&names.kernel_path, record->depth_in_mount);
    if (record->opened.typed)
        add_opened_names(&names, process, record->header.audience, &other, fstype);
    else
        keep_names_of(&names, other.file);
    foreach_place (place, record->header.audience & process->audience) {
        struct file_name plain = names.list[0];

        plain.recording = process->members[place]->recording->serial;
        plain.is_lost = (record->doubters >> place & 1) || other.is_unknown;
        add_name(&names, &plain);
    }
    if (record->replaces && !record->is_reminder)
        files_close(&process->share->files, record->replaces);
    enter(process, record->id, record->address, fstype, &names);
    return 0;
}

void announce_opened_path(struct process *process, uint8_t audience, const struct file *file,
                          const struct target *opened)
{
    struct names names;

    names.list[0] = file->names[0];
    names.count = 1;
    names.striped_inode = file->striped_inode;
    add_opened_names(&names, process, audience, opened, file->fstype);
    keep_names_of(&names, file);
    enter(process, file->id, file->address, file->fstype, &names);
}

void announce_folder(struct process *process, uint8_t audience, const struct target *entered,
                     const struct target_record *folder, const char *bytes)
{
    struct names names;

    begin_with_walk(&names, &folder->path, bytes);
    foreach_place (place, audience & process->audience) {
        naming_of_entered(process->members[place]->recording, entered, &names.list[0],
                          &names.namings[place]);
        add_name(&names, &names.namings[place].name);
    }
    enter(process, folder->file_id, 0, "", &names);
}
