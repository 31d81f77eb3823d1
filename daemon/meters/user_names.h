/* Users' names for labels, without waiting long for a directory server. For one thread only. */
#pragma once

#include "lib/base/basics.h"

/* Forgets the users that the last round did not ask for. */
void user_names_begin_round(void);
/* The uid's digits if it has no name. It stays the same for as long as each round asks for it. */
const char *user_name(uint32_t uid);
