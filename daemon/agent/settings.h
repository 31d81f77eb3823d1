/* From what a user chose to the settings that the daemon reads; see lib/options/settings.h. */
#pragma once

#include "lib/options/settings.h"

/* Runs as the user, in their working directory. */
int settings_resolve(const struct dft_message *request, struct dft_message *settings,
                     struct failure *failure);
