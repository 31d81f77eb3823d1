/* File names and other users' bytes, made safe for JSON and for terminals. */
#pragma once

#include "basics.h"

/* The most bytes that one input byte becomes. */
#define ESCAPE_GROWTH 6

/*
 * Both write a byte that is not valid UTF-8 as U+FFFD and two hex digits. The bytes of a real
 * U+FFFD get the same, so that different inputs stay different.
 */
char *put_json_text(char *out, const char *text, size_t length); /* returns the end; no quotes */
char *valid_utf8(const char *text);
/* Undoes valid_utf8. */
char *raw_bytes(const char *text);

/* The bytes of controls, of marks that reorder or hide text, and of invalid UTF-8, as \xNN. */
char *printable(const char *text);
