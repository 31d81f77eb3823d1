/* Which files are data. One thread may add to a filter while shards read it. */
#pragma once

#include "lib/options/settings.h"

#include <jansson.h>

#define SPELLINGS_MAX 3

struct data_dir {
    char *spellings[SPELLINGS_MAX]; /* as given, resolved, and perhaps as the shell has it */
    bool matched;
};

struct filter {
    uint32_t generation;
    bool all;
    bool all_but_system;
    bool takes_programs; /* libraries and modules outside the system's folders */
    bool data_existed;   /* some data dir was there when it was added */
    size_t count;
    struct data_dir dirs[DATA_DIRS_MAX];
};

/* With `first`, these settings also decide whether there is any data dir at all. */
void filter_add(struct filter *filter, const struct dft_message *settings, bool first);
void filter_destroy(struct filter *filter);

/* `kernel_path` and `fstype` are NULL where unknown. */
bool filter_passes(struct filter *filter, const char *path, const char *kernel_path,
                   const char *fstype);

/* Whether the path that a file was opened by can matter. */
bool filter_has_dirs(const struct filter *filter);

/* Whether the two name one file, by way of a data dir's symlinks. */
bool filter_equates(const struct filter *filter, const char *path, const char *kernel_path);

json_t *filter_unmatched(const struct filter *filter);
/* The first data dir, if nothing has passed and no data dir was there; else NULL. */
const char *filter_misspelt_dir(const struct filter *filter);
