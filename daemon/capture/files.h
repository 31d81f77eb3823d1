/* An owner's open files and working directories, by id. Their shards share them, as processes do.
 */
#pragma once

#include "allowance.h"
#include "bpf/records.h"
#include "lib/base/hash_table.h"
#include "lib/base/number_map.h"

#define FILE_NAMES_MAX (2 * PLACES)

/* What one recording calls a file. That depends on its data dirs, and on what it saw. */
struct file_name {
    const char *path, *kernel_path;
    uint32_t recording;
    uint16_t mount_length; /* of the mount point, at the head of kernel_path; 0 if unknown */
    bool spelt_as_data;    /* by a path with "..", wherever that led */
    bool is_lost;          /* the program may have reached it through a data dir */
};

/* It never changes. New names make a new one, which supersedes it. */
struct file {
    uint64_t id;
    uint64_t address;       /* 0 for a working directory */
    uint64_t striped_inode; /* as in its record */
    char fstype[FSTYPE_MAX];
    bool is_superseded;
    uint8_t name_count;
    uint32_t version;
    uint32_t references, size;
    uint32_t born; /* the table's age then */
    uint64_t closed_ns;
    struct allowance *memory;
    struct file *prev, *next;
    struct file_name names[]; /* the first serves every recording that has none of its own */
};

struct files {
    pthread_mutex_t mutex;
    unsigned share;
    struct number_map by_id;
    struct file *closed; /* oldest first */
    size_t closed_count;
    uint32_t age; /* in collections */
    uint32_t swept_age;
    size_t swept_count; /* the open ones that the last sweep left */
};

/* Copies the names. The caller holds the first reference. */
struct file *file_new(struct allowance *memory, uint64_t id, uint64_t address, const char *fstype,
                      const struct file_name *names, size_t count);
struct file *file_hold(struct file *file);
void file_drop(struct file **file);
const struct file_name *file_name_in(const struct file *file, uint32_t recording);

void files_init(struct files *files, unsigned share);
/* The kernel forgets them too. */
void files_destroy(struct files *files);

/* In place of any with its id. */
void files_add(struct files *files, struct file *file);
/* For a file whose names are known to be incomplete. Its events then count as lost. */
void files_disown(struct files *files, uint64_t id);
/* Gives a reference, or NULL. */
struct file *files_find(struct files *files, uint64_t id);
/* It stays until every shard has caught up: others may hold earlier events on it. */
void files_close(struct files *files, uint64_t id);
/* Frees those that were closed before that time. Call it ten times a second. */
void files_collect(struct files *files, uint64_t seen_by_all_ns);
