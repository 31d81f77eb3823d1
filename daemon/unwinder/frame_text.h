/* Frames as text. Each function writes at most FRAME_TEXT_MAX bytes, and returns the NUL's place.
 */
#pragma once

#define FRAME_TEXT_MAX 1280
#define LIBRARY_MARK '\1' /* one file may be mapped by several names */
#define NO_SYMBOL "??"

/* `file` may be NULL. */
char *put_native_frame(char *out, const char *name, const char *file, int line);
char *put_python_frame(char *out, const char *function, const char *file, int line);
char *put_frame_part(char *out, const char *text);
