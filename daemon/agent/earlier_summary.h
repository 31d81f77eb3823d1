/* Reading a summary that is to be continued. It may be the user's own file, so root never parses
 * it. */
#pragma once

#include "lib/base/basics.h"
#include "lib/protocol/message.h"

/* Adds its lines to the settings; see lib/options/settings.h. False, adding none, if it is no
 * summary. */
bool earlier_summary_read(int fd, struct dft_message *settings);
