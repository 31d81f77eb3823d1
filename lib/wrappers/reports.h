/* What the wrappers tell the daemon, other than calls. */
#ifndef DFT_WRAPPERS_REPORTS_H
#define DFT_WRAPPERS_REPORTS_H

#include "layer.h"
#include "lib/emit.h"

/* Whether the daemon that now reads our records has yet to be told of this library. */
bool library_is_news(struct library *library);
/* `key` is "abi" for one that is wrapped, and "reason" for one that is not. */
void report_library(enum dft_wrapped_form form, const char *path, const char *key,
                    const char *value);
void report(enum dft_wrapped_form form, const char *name, const struct dftracer_tags *tags);

#endif
