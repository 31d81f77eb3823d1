#include "names.h"

#include "lib/base/path.h"
#include "lib/base/text.h"

#include <sys/param.h>

bool name_fits(const char *name, size_t length)
{
    char spelling[SPELLING_MAX * ESCAPE_GROWTH];

    return length <= SPELLING_MAX / ESCAPE_GROWTH ||
           (length <= SPELLING_MAX &&
            put_json_text(spelling, name, length) - spelling <= SPELLING_MAX);
}

size_t name_shorten(char out[SHORT_NAME_SIZE], const char *name, size_t length)
{
    size_t size = length;

    if (name_fits(name, length)) {
        memcpy(out, name, length);
    } else {
        size_t part = MIN(length, SPELLING_MAX - strlen(PATH_CUT)) / 3;

        do {
            char *tail = stpcpy(mempcpy(out, name, part), PATH_CUT);

            size = (char *)mempcpy(tail, name + length - 2 * part, 2 * part) - out;
            part = part * 3 / 4;
        } while (!name_fits(out, size));
    }
    out[size] = '\0';
    return size;
}

size_t name_parent_length(const char *path, size_t length, size_t mount_length)
{
    const char *slash = memrchr(path, '/', length);

    return MAX(slash ? (size_t)(slash - path) : 0, mount_length);
}
