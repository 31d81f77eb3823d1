/* A daemon ignores the settings that it does not know, so a client must know what an older one
 * lacks. The revision rises with each release that adds a request, a setting or a layer. */
#pragma once

#include "message.h"

#include <stdbool.h>

#define DFT_FIRST_REVISION 1
#define DFT_LACKS_SIZE 512

/* That of the daemon that sent `reply`. One that does not say is asked, over another connection. */
int dft_revision_of(const struct dft_message *reply);

/* Whether a daemon of that revision lacks something that `request` asks for, or with NULL anything
 * at all. Lists it in `names`, as a user would name it. */
bool dft_lacks(int revision, const struct dft_message *request, char names[DFT_LACKS_SIZE]);
