#include "locations.h"

#include "lib/base/path.h"
#include "mistakes.h"

#include <limits.h>

#define BASE_MAX 160 /* leaves room in a file name for APP, PID, a suffix and the extension */

int expand_home(const struct dft_message *request, const char *typed, char **path,
                struct failure *failure)
{
    const char *home = request_variable(request, "HOME");

    if (strlen(typed) >= PATH_MAX)
        return fail(failure, EINVAL, "the path %.40s... is over %d bytes; shorten it", typed,
                    PATH_MAX - 1);
    if (typed[0] != '~' || access(typed, F_OK) == 0)
        *path = copy_string(typed);
    else if (home && *home && (typed[1] == '/' || !typed[1]))
        *path = format_string("%s%s", home, typed + 1);
    else
        return fail(failure, EINVAL,
                    "cannot expand %s: only ~ and ~/ work, from HOME; write the full path", typed);
    return 0;
}

/* Expands `typed`, and makes it absolute with its symlinks and ".." left alone. */
static int make_absolute(const struct dft_message *request, const char *typed, const char *cwd,
                         char **absolute, struct failure *failure)
{
    AUTO_FREE char *path = NULL;
    int result = expand_home(request, typed, &path, failure);

    if (result || !path)
        return result ?: -EINVAL;
    if (path[0] != '/' && (!cwd || cwd[0] != '/'))
        return fail(failure, EINVAL,
                    "%s is relative, but the working directory is gone; write the full path",
                    typed);
    *absolute = path[0] == '/' ? copy_string(path) : format_string("%s/%s", cwd, path);
    return 0;
}

static void normalise(struct path *path, const char *absolute)
{
    path_set(path, "/");
    path_follow(path, absolute);
}

/* Resolves as much of the path as exists: the job may make the rest. */
static void resolve(struct path *resolved, const char *absolute)
{
    AUTO_FREE char *head = copy_string(absolute);
    char real[PATH_MAX] = "/";

    while (*head && !realpath(head, real)) {
        *strrchr(head, '/') = '\0';
        strcpy(real, "/");
    }
    const char *rest = absolute + strlen(head);

    path_set(resolved, real);
    path_follow(resolved, rest + strspn(rest, "/"));
}

int locate_folder(const struct dft_message *request, const char *typed, struct folder *folder,
                  struct failure *failure)
{
    AUTO_FREE char *absolute = NULL, *expanded = NULL;
    struct path normal;
    int result = make_absolute(request, typed, dft_message_get(request, "cwd"), &absolute, failure)
                     ?: expand_home(request, typed, &expanded, failure);

    if (result || !absolute || !expanded)
        return result ?: -EINVAL;
    normalise(&normal, absolute);
    folder->path = copy_string(normal.text);
    folder->typed = format_string("%s/", expanded);
    return 0;
}

static int fit_base(const struct dft_message *request, char *base, struct dft_message *settings,
                    struct failure *failure)
{
    int most = dft_message_get(settings, "exact") ? NAME_MAX - 16 : BASE_MAX;

    if (strlen(base) <= (size_t)most)
        return 0;
    int result = fail(failure, EINVAL, "the output's name is over %d bytes; shorten it", most);

    while (most && (base[most] & 0xc0) == 0x80) /* not within a character */
        most--;
    base[most] = '\0';
    return forgive(result, failure, "it is cut", request, settings);
}

int locate_output(const struct dft_message *request, const char *prefix,
                  struct dft_message *settings, struct failure *failure)
{
    const char *cwd = dft_message_get(request, "cwd");
    AUTO_FREE char *absolute = NULL, *expanded = NULL;
    struct path folder;
    int result = make_absolute(request, prefix, cwd, &absolute, failure)
                     ?: expand_home(request, prefix, &expanded, failure);

    if (result || !absolute || !expanded)
        return result ?: -EINVAL;
    /* Kept relative for opening: the folders above the working directory may be closed. */
    AUTO_FREE char *typed = format_string("%s%s", expanded[0] == '/' ? "" : "./", expanded);
    char *base = strrchr(typed, '/') + 1;
    bool is_folder = !*base || equals(base, ".") || equals(base, "..") || equals(prefix, "~");

    if (is_folder) {
        dft_message_addf(settings, "typed_folder", "%s/", typed);
    } else {
        dft_message_addf(settings, "typed_folder", "%.*s", (int)(base - typed), typed);
        strrchr(absolute, '/')[1] = '\0';
    }
    if (names_trace_file(base))
        base[strlen(base) - strlen(ends_with(base, ".gz") ? ".pfw.gz" : ".pfw")] = '\0';
    if ((result = fit_base(request, base, settings, failure)))
        return result;
    normalise(&folder, absolute);
    dft_message_add(settings, "folder", folder.text);
    dft_message_add(settings, "base", is_folder || !*base ? "trace" : base);
    return 0;
}

int locate_data_dir(const struct dft_message *request, const char *typed,
                    struct dft_message *settings, struct failure *failure)
{
    const char *shell_cwd = request_variable(request, "PWD");
    AUTO_FREE char *absolute = NULL, *from_shell = NULL;
    struct path given, resolved, other;
    int result = make_absolute(request, typed, dft_message_get(request, "cwd"), &absolute, failure);

    if (result || !absolute)
        return result ?: -EINVAL;
    normalise(&given, absolute);
    resolve(&resolved, absolute);
    dft_message_add(settings, "data_dir", given.text);
    dft_message_add(settings, "spelling", resolved.text);
    if (access(absolute, F_OK) == 0)
        dft_message_add(settings, "data_exists", "1");
    /* A job script that says $PWD/data goes through the symlinks that the shell came by. */
    if (make_absolute(request, typed, shell_cwd, &from_shell, failure) == 0 && from_shell) {
        resolve(&other, from_shell);
        if (equals(other.text, resolved.text)) {
            normalise(&other, from_shell);
            dft_message_add(settings, "spelling", other.text);
        }
    }
    return 0;
}
