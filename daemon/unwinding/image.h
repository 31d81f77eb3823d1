/* What the daemon knows of a process as it runs one program: its executable mappings. */
#pragma once

#include "daemon/unwinder/protocol.h"
#include "lib/base/hash_table.h"

#define ANCESTORS 4

/* What lies behind a mapping. Children share it with their parent. */
struct mapped_file {
    unsigned references;
    uint64_t first_image; /* that had it, and so may have it still */
    uint32_t device;
    uint64_t inode, size, modified_s;
    char path[];
};

struct image {
    uint64_t id, parent;
    struct image_user user;
    int proc; /* of a process that is not found by its entry, or -1; not ours to close */
    uint32_t ancestors[ANCESTORS]; /* serials */
    pid_t outer_ancestor;          /* the parent of the last of those */
    uint64_t patience_ns, stuck_until_ns, ended_ns;

    struct mapping *mappings; /* by address */
    struct mapped_file **files;
    size_t count;
    size_t *count_of_user; /* in all the images of its queue, or NULL */
    uint32_t known;        /* it has all that were made up to this count */
    uint32_t surveyed;     /* the count when /proc was last read */

    /* For unwinder.c. */
    uint32_t told_to, told_shunning; /* the unwinder process, and its list of what to shun */
    bool has_news;
    uint64_t memory_shunned_until_ns;
    char *note;
    UT_hash_handle hh;
};

struct image *image_new(uint64_t id, const struct image_user *user, int proc, uint64_t patience_ns);
void image_free(struct image *image);

/* Takes the mappings that it was forked with, if the parent has them all. */
void image_inherit(struct image *image, const struct image *parent, uint32_t mappings);
/* Its path has been checked. */
void image_add_mapping(struct image *image, const struct mapping_record *record);
/* Reads /proc unless it knows that many mappings. Returns whether it does then. */
bool image_catch_up(struct image *image, uint32_t mappings);

/* Its user's further groups, which the caller frees. NULL if no process of theirs is left to tell.
 */
gid_t *image_find_groups(const struct image *image, size_t *count);

/* These return a descriptor, or a negative number. */
int image_open_memory(struct image *image);
int image_open_root(const struct image *image);
/* `is_certain` is set if nothing else can have been mapped there since. */
int image_open_file(struct image *image, size_t index, bool *is_certain);
