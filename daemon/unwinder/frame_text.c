#include "frame_text.h"

#include "lib/base/basics.h"

#define PART_MAX 600

/* A name cannot pass for the end of a frame, or of a line of folded stacks. */
char *put_frame_part(char *out, const char *text)
{
    size_t length = strnlen(text, PART_MAX + 1);

    for (size_t i = 0; i < length && i < PART_MAX; i++)
        *out++ = text[i] == ';' || (unsigned char)text[i] < ' ' ? '?' : text[i];
    return stpcpy(out, length > PART_MAX ? "..." : "");
}

/* A source file goes by its last component: the rest names a machine where it was once built. */
char *put_native_frame(char *out, const char *name, const char *file, int line)
{
    out = stpcpy(put_frame_part(out, name), " (");
    *out++ = LIBRARY_MARK;
    if (!file || line <= 0)
        return stpcpy(out, ")");
    out = put_frame_part(stpcpy(out, " "), basename(file));
    return out + sprintf(out, ":%d)", line);
}

char *put_python_frame(char *out, const char *function, const char *file, int line)
{
    out = put_frame_part(stpcpy(put_frame_part(out, function), " ("), file);
    return out + sprintf(out, ":%d)", line);
}
