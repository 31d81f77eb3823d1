/* What a user is told at the start and the end of a recording, on stderr. */
#pragma once

#include "fields.h"
#include "lib/base/failure.h"

void print_warnings(const struct dft_message *reply);

/* The errors and warnings of one summary. */
void print_caveats(const json_t *summary, bool after_command);

/* Prints each summary in the reply. Returns false if a trace could not be written whole. */
bool print_summaries(const struct dft_message *reply, bool quiet, bool after_command);
