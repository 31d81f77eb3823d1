/* A summary on disk: the one file that is replaced whole, so that it is valid at every instant. */
#pragma once

#include "folder.h"
#include "lib/base/failure.h"

/* If the request asks to continue an earlier summary, adds that one's lines to the settings. */
void summary_file_open(const struct folder *folder, const struct dft_message *request,
                       struct dft_message *settings);
/* The reply gets `trace` the first time. */
int summary_file_replace(const char *bytes, size_t size, struct dft_message *reply,
                         struct failure *failure);
