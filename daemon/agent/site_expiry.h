/* Removing old summaries from the site's folder. */
#pragma once

#include "lib/base/failure.h"

/*
 * Removes those in `site_folder` that were last written over `site_keep_ns` ago, unless some node
 * has lately done so. With 0 it only checks the folder. The reply counts the jobs in `removed`.
 */
int site_expire(const struct dft_message *request, struct dft_message *reply,
                struct failure *failure);
