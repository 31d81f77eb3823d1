#include "rows.h"

#include "dump_rules.h"
#include "lib/base/values.h"

#include <limits.h>

const struct option_row option_rows[OPTION_COUNT] = {
#define OPTION(id, takes, ...) {.type = TAKES_##takes, __VA_ARGS__},
#include "option_table.h"
#undef OPTION
};

int check_number(const char *text, const char *what, struct failure *failure)
{
    uint64_t number;

    if (parse_count(text, &number) || !number || number > INT_MAX)
        return fail(failure, EINVAL, "\"%s\" is not %s; give a number above 0", text, what);
    return 0;
}

int option_check(const struct option_row *row, const char *value, const char *origin,
                 struct failure *failure)
{
    uint64_t ns;

    switch (row->type) {
    case TAKES_PATH:
    case TAKES_FOLDER:
    case TAKES_FOLDERS:
        /* Most likely a variable that the script never set. */
        if (!value[strspn(value, " ")])
            return fail(failure, EINVAL, "the option %s has an empty value; give a path", origin);
        return 0;
    case TAKES_TIME:
        if (parse_duration(value, &ns) || !ns)
            return fail(failure, EINVAL, "%s \"%s\" is no time; use seconds, or 500ms, 5m, 2h",
                        origin, value);
        return 0;
    case TAKES_TRIGGERS:
        return dump_rules_parse(value, origin, &(struct dump_rules){}, failure);
    case TAKES_PID:
        return check_number(value, "a process id", failure);
    default:
        return 0;
    }
}
