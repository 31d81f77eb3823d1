/* From paths as a user typed them to absolute ones. Runs as that user, in their folder. */
#pragma once

#include "folder.h"
#include "lib/options/settings.h"

int expand_home(const struct dft_message *request, const char *typed, char **path,
                struct failure *failure);

/* Fills in the folder's `path` and `typed`. */
int locate_folder(const struct dft_message *request, const char *typed, struct folder *folder,
                  struct failure *failure);

/* These add their fields to `settings`; see lib/options/settings.h. */
int locate_output(const struct dft_message *request, const char *prefix,
                  struct dft_message *settings, struct failure *failure);
int locate_data_dir(const struct dft_message *request, const char *typed,
                    struct dft_message *settings, struct failure *failure);
