/* The names of a recording's open files, by id. All shards share them, as processes share files. */
#pragma once

#include "bpf/records.h"
#include "lib/base/path.h"

struct file_name {
    struct path path;        /* what the trace calls it */
    struct path kernel_path; /* empty if unknown */
    size_t mount_length;     /* of the mount point, at the head of kernel_path; 0 if unknown */
    char fstype[FSTYPE_MAX];
    bool doubtful;      /* it was spelt with a ".." that may have followed a symlink */
    bool spelt_as_data; /* such a spelling lay under a data dir, wherever it led */
    bool name_is_lost;  /* the program may have reached it through a data dir */
    bool kept_in_doubt; /* and so it was judged to be data */
};

struct open_files {
    pthread_mutex_t mutex;
    uint32_t recording;
    struct open_file *by_id;
    struct open_file *closed; /* oldest first */
    size_t closed_count;
    uint32_t age; /* in collections */
    uint32_t swept_age;
    size_t swept_count; /* the open ones that the last sweep left */
};

void open_files_init(struct open_files *files, uint32_t recording);
void open_files_destroy(struct open_files *files);

/* A working directory has no address. */
void open_files_add(struct open_files *files, uint64_t id, uint64_t address,
                    const struct file_name *name);
bool open_files_find(struct open_files *files, uint64_t id, struct file_name *name);
void open_files_rename(struct open_files *files, uint64_t id, const struct file_name *name);
/* The name stays until every shard has caught up: others may hold earlier events on the file. */
void open_files_close(struct open_files *files, uint64_t id);
/* Frees the names of closed files. Call it now and then. */
void open_files_collect(struct open_files *files);
