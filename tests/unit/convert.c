/* A filter for test_units.py, which compares us with Python: NUL-terminated strings in, lines out.
 */
#include "daemon/pfw/json.h"
#include "lib/base/path.h"

int main(int argc, char **argv)
{
    static char out[PATH_CAPACITY * ESCAPE_GROWTH + 3];
    AUTO_FREE char *text = NULL;
    size_t capacity = 0;
    struct path path;

    while (argc == 2 && getdelim(&text, &capacity, '\0', stdin) > 0) {
        AUTO_FREE char *visible = printable(text);

        path_set(&path, "/base/folder");
        path_follow(&path, text);
        *put_string(out, equals(argv[1], "path")        ? path.text
                         : equals(argv[1], "printable") ? visible
                                                        : text) = '\0';
        puts(out);
    }
    return 0;
}
