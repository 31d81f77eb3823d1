#include "values.h"

#include "lib/protocol/switches.h"

#include <ctype.h>

struct unit {
    const char *names; /* each between spaces */
    double factor;
};

char *trim(char *text)
{
    size_t length = strlen(text);

    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool is_one_of(const char *text, const char *names)
{
    AUTO_FREE char *copy = copy_string(text);
    char *word = trim(copy);
    AUTO_FREE char *spaced = format_string(" %s ", word);

    return !strchr(word, ' ') && strcasestr(names, spaced);
}

int parse_bool(const char *text, bool *value)
{
    return dft_parse_switch(text, value);
}

/* `units` ends with an empty row. Two spaces in a row stand for no unit. */
static int parse_scaled(const char *text, const char *digits, const struct unit *units,
                        uint64_t *value)
{
    text += strspn(text, " \t");
    size_t length = strspn(text, digits);
    AUTO_FREE char *number = must(strndup(text, length));
    char *end;
    double amount = strtod(number, &end);

    if (!length || *end)
        return -EINVAL;
    for (; units->names; units++) {
        if (is_one_of(text + length, units->names) && amount * units->factor < 0x1p62) {
            *value = amount * units->factor + 0.5; /* NOLINT(bugprone-incorrect-roundings): >= 0 */
            return 0;
        }
    }
    return -EINVAL;
}

int parse_count(const char *text, uint64_t *value)
{
    return parse_scaled(text, "0123456789", (const struct unit[]){{"  ", 1}, {}}, value);
}

int parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"  b ", 1},
        {" k kb kib ", 0x1p10},
        {" m mb mib ", 0x1p20},
        {" g gb gib ", 0x1p30},
        {" t tb tib ", 0x1p40},
        {},
    };

    return parse_scaled(text, "0123456789.", units, bytes);
}

int parse_duration(const char *text, uint64_t *ns)
{
    static const struct unit units[] = {
        {" ns ", 1},       {" us ", 1e3},   {" ms ", 1e6},    {"  s sec ", 1e9},
        {" m min ", 60e9}, {" h ", 3600e9}, {" d ", 86400e9}, {},
    };

    return parse_scaled(text, "0123456789.", units, ns);
}
