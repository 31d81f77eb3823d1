/*
 * How a recording's files are striped. A thread and an agent of its own find that out, from the
 * first file that is asked about. Nobody waits for either: callers come back for the answer.
 */
#pragma once

#include "lib/base/credentials.h"

struct layout;

/* Its agent will be that user, in the root folder of the process `proc`. */
struct layouts *layouts_new(const struct credentials *user, int proc);
/* Returns at once, even if the agent hangs. `layouts` may be NULL. */
void layouts_close(struct layouts *layouts);

/* Each file is asked about once. NULL if too many have been. */
const struct layout *layouts_ask(struct layouts *layouts, const char *path, uint64_t inode,
                                 uint32_t pid);
/* JSON's members, `"components":[...]` or `"error":"..."`; or NULL if there is no answer yet. */
const char *layout_answer(const struct layout *layout);
/* Whether the agent has been silent for so long that no answer is worth waiting for. */
bool layouts_are_stuck(const struct layouts *layouts);
