/* A flight recorder's dumps, put for people. */
#pragma once

#include "fields.h"
#include "lib/protocol/message.h"

json_t *dumps_in_reply(const struct dft_message *reply);
/*
 * Their files on stdout, and the rest on stderr. Returns whether all are whole. `place` follows
 * the recording's id, as in " on node7".
 */
bool print_dumps(const json_t *dumps, const char *place, bool quiet);
/* Those that a recording has made by itself, and the triggers that got none. */
void print_automatic_dumps(const json_t *recording);
