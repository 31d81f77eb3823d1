#include "options.h"

#include "lib/protocol/client.h"

#include <getopt.h>

#define FIRST_CODE 256 /* past the letters */

struct syntax {
    struct option flags[OPTION_COUNT + 1];
    char letters[2 * OPTION_COUNT + 3];
};

static int code_of(const struct option_row *row)
{
    return row->letter ?: FIRST_CODE + (int)(row - option_rows);
}

static void describe(int command, struct syntax *syntax)
{
    /* What follows the first operand of run or why is the command's own. */
    char *letters = stpcpy(syntax->letters, command & (FOR_RUN | FOR_WHY) ? "+:" : ":");
    struct option *flag = syntax->flags;

    FOR_EACH_OPTION (row) {
        if (!(row->commands & command))
            continue;
        *flag++ = (struct option){row->flag + 2, !option_is_switch(row), NULL, code_of(row)};
        if (row->letter)
            letters += sprintf(letters, "%c%s", row->letter, option_is_switch(row) ? "" : ":");
    }
}

static int take(const struct option_row *row, struct options *options, struct failure *failure)
{
    const char *value = !option_is_switch(row) ? optarg : option_flag_turns_off(row) ? "0" : "1";
    char letter[] = {'-', row->letter, '\0'};

    options->given[row - option_rows] = value;
    options->times_given[row - option_rows]++;
    if (row->field)
        dft_message_add(&options->request, row->field, value);
    return option_check(row, value, row->letter ? letter : row->flag, failure);
}

/* For getopt_long's '?' and ':'. */
static int refuse(int code, char **argv, struct failure *failure)
{
    char letter[] = {'-', optopt, '\0'};
    const char *option = optopt > 0 && optopt < 128 && !starts_with(argv[optind - 1], "--")
                             ? letter
                             : argv[optind - 1];

    return fail(failure, EINVAL,
                code == ':' ? "the option %s needs a value; see `%s --help`"
                            : "unknown option %s; see `%s --help`",
                option, program_invocation_short_name);
}

static const struct option_row *row_of(int code, int command)
{
    FOR_EACH_OPTION (row)
        if (row->commands & command && code_of(row) == code)
            return row;
    return NULL;
}

int options_parse(int argc, char **argv, int command, struct options *options,
                  struct failure *failure)
{
    struct syntax syntax = {};
    int result = 0, code;

    *options = (struct options){};
    if (command & FOR_RECORDING) {
        dft_message_add(&options->request, "op", "start");
        dft_request_add_context(&options->request);
        if (getenv("PWD"))
            dft_message_addf(&options->request, "env", "PWD=%s", getenv("PWD"));
    }
    describe(command, &syntax);
    while (!result && !options->given[OPTION_HELP] &&
           (code = getopt_long(argc, argv, syntax.letters, syntax.flags, NULL)) != -1) {
        const struct option_row *row = row_of(code, command);

        result = row ? take(row, options, failure) : refuse(code, argv, failure);
    }
    options->flags = argv + 1;
    options->operands = argv + optind;
    return result;
}

void options_free(struct options *options)
{
    dft_message_free(&options->request);
}
