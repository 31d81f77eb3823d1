/* A mistaken setting is refused where that stops the command, and else must not cost the trace. */
#pragma once

#include "lib/base/failure.h"

/*
 * Returns `result`, unless it is a usage error and the request is `forgiving`. It then adds a
 * warning to `settings` that ends with what is done `instead`, and returns 0.
 */
static inline int forgive(int result, const struct failure *failure, const char *instead,
                          const struct dft_message *request, struct dft_message *settings)
{
    if (result != -EINVAL || !dft_message_get(request, "forgiving"))
        return result;
    dft_message_addf(settings, "warning", "%s (%s)", failure->text, instead);
    return 0;
}
