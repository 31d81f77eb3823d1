#include "path.h"

void path_set(struct path *path, const char *text)
{
    size_t length = strlen(text);

    path->length = length < PATH_CAPACITY ? length : PATH_CAPACITY - 1;
    memcpy(path->text, text, path->length);
    path->text[path->length] = '\0';
}

static void push(struct path *path, const char *name, size_t length)
{
    if (length > PATH_CAPACITY / 2)
        length = PATH_CAPACITY / 2;
    if (path->length + length + 2 > PATH_CAPACITY)
        path_set(path, PATH_CUT);
    if (path->length != 1)
        path->text[path->length++] = '/';
    memcpy(path->text + path->length, name, length);
    path->length += length;
    path->text[path->length] = '\0';
}

static void pop(struct path *path)
{
    const char *slash = memrchr(path->text, '/', path->length);

    if (slash) {
        path->length = slash == path->text ? 1 : slash - path->text;
        path->text[path->length] = '\0';
    }
}

void path_from_components(struct path *path, const char *bytes, size_t size, bool truncated)
{
    path_set(path, truncated ? PATH_CUT : "/");
    while (size > 1) {
        const char *previous_end = memrchr(bytes, '\0', size - 1);
        size_t start = previous_end ? previous_end + 1 - bytes : 0;

        push(path, bytes + start, size - 1 - start);
        size = start;
    }
}

bool path_follow(struct path *path, const char *typed)
{
    bool descended = false, backtracked = false;

    if (*typed == '/')
        path_set(path, "/");
    while (*(typed += strspn(typed, "/"))) {
        size_t length = strcspn(typed, "/");

        if (length == 2 && typed[0] == '.' && typed[1] == '.') {
            backtracked |= descended;
            pop(path);
        } else if (length != 1 || typed[0] != '.') {
            descended = true;
            push(path, typed, length);
        }
        typed += length;
    }
    return backtracked;
}

bool path_follow_in_root(struct path *path, const char *typed)
{
    struct path inside;

    path_set(&inside, "/");
    bool backtracked = path_follow(&inside, typed);

    path_follow(path, inside.text + 1);
    return backtracked;
}

bool path_is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    return strncmp(path, folder, length) == 0 &&
           (length == 1 || path[length] == '/' || path[length] == '\0');
}
