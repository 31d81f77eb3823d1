#include "program.h"

#include "layer_names.h"

#include <ctype.h>

#define HELP_COLUMN 24

#define FOR_EACH_COMMAND(command, program) \
    for (const struct subcommand *command = (program)->commands; command->name; command++)

static void print_layers(void)
{
    FOR_EACH_LAYER_NAME (layer)
        printf("%*s  %-9s %s%s\n", HELP_COLUMN, "", layer->name, layer->records,
               layer->when == SWITCHED_ON_REQUEST    ? ""
               : layer->when == SWITCHED_BY_WRAPPERS ? " (preloaded)"
               : layer->when >= SWITCHED_BY_PRELOAD  ? " (run only)"
                                                     : " (on by default)");
}

static void print_flag(const struct option_row *row)
{
    int width = row->letter ? printf("  -%c, ", row->letter) : printf("      ");

    width += printf("%s %s", row->flag, row->value ?: "");
    if (width >= HELP_COLUMN)
        printf("\n%*s", HELP_COLUMN, "");
    else
        printf("%*s", HELP_COLUMN - width, "");
}

static void print_meaning(const struct option_row *row)
{
    const char *line = row->help;
    int length = strcspn(line, "\n");

    printf("%.*s", length, line);
    if (row->variable)
        printf(" (%s%s)", row->variable, option_flag_turns_off(row) ? "=0" : "");
    while (*(line += length)) {
        length = strcspn(++line, "\n");
        printf("\n%*s%.*s", HELP_COLUMN, "", length, line);
    }
    putchar('\n');
    if (row->type == TAKES_LAYERS)
        print_layers();
}

static bool is_for_recordings(const struct option_row *row)
{
    return (row->commands & FOR_RECORDING) == FOR_RECORDING;
}

static void print_other_option(const struct program *program, const struct option_row *row)
{
    int takers = 0;

    FOR_EACH_COMMAND (command, program) {
        if (!(command->flags & row->commands))
            continue;
        if (!takers++)
            print_flag(row);
        printf("%s%s", takers > 1 ? ", " : "", command->name);
    }
    if (takers) {
        printf(": ");
        print_meaning(row);
    }
}

static void print_usage(const char *title, const struct program *program,
                        const struct subcommand *command)
{
    printf("%-6s %s %s%s%s\n", title, program->name, command->name, *command->usage ? " " : "",
           command->usage);
}

static int print_command_help(const struct program *program, const struct subcommand *command)
{
    int shown = 0;

    print_usage("Usage:", program, command);
    printf("\n%c%s.\n", toupper((unsigned char)*command->help), command->help + 1);
    FOR_EACH_OPTION (row) {
        if (!row->help || !(row->commands & command->flags))
            continue;
        if (!shown++)
            printf("\nOptions:\n");
        print_flag(row);
        print_meaning(row);
    }
    return printf("\nExamples:\n%s", command->examples) < 0;
}

static int print_help(const struct program *program)
{
    FOR_EACH_COMMAND (command, program)
        if (command->flags)
            print_usage(command == program->commands ? "Usage:" : "", program, command);
    printf("\n%s\n", program->purpose);
    FOR_EACH_COMMAND (command, program)
        if (command->flags)
            printf("  %-8s %s\n", command->name, command->help);
    printf("\nOptions for a recording:\n");
    FOR_EACH_OPTION (row) {
        if (row->help && is_for_recordings(row)) {
            print_flag(row);
            print_meaning(row);
        }
    }
    printf("Flags beat DFTRACER_* variables, which beat the YAML file in DFTRACER_CONFIGURATION.\n"
           "\nOther options:\n");
    FOR_EACH_OPTION (row)
        if (row->help && !is_for_recordings(row))
            print_other_option(program, row);
    return printf("\n%s\n`%s COMMAND --help` shows one command's options and examples.\n",
                  program->help_after, program->name) < 0;
}

static const struct subcommand *find_command(const struct program *program, const char *name)
{
    FOR_EACH_COMMAND (command, program)
        if (equals(name, command->name))
            return command;
    return NULL;
}

/* With no command, a line for each. With one, "FLAG OFFER" for each of its flags. */
static int print_completions(const struct program *program, const char *name)
{
    static const char *const offers[TAKES_UNUSED + 1] = {
        [TAKES_SWITCH] = "switch",
        [TAKES_PID] = "pid",
        [TAKES_CGROUP] = "cgroup",
        [TAKES_PATH] = "path",
        [TAKES_FOLDER] = "folder",
        [TAKES_FOLDERS] = "folder",
        [TAKES_TRIGGERS] = "list slow= stall= silence= signal time-limit end",
    };
    const struct subcommand *asked = find_command(program, name);
    AUTO_FREE char *names = layer_names_joined(" ");
    AUTO_FREE char *layers = format_string("list %s", names);

    FOR_EACH_COMMAND (command, program)
        if (!name && command->flags)
            puts(command->name);
    FOR_EACH_OPTION (row) {
        const char *offer = row->type == TAKES_LAYERS ? layers : offers[row->type] ?: "word";

        if (!asked || !(row->commands & asked->flags))
            continue;
        printf("%s %s\n", row->flag, offer);
        if (row->letter)
            printf("-%c %s\n", row->letter, offer);
    }
    return 0;
}

static int run_command(const struct program *program, const struct subcommand *command, int argc,
                       char **argv)
{
    CLEANUP(options_free) struct options options = {.operands = argv + 1};
    struct failure failure;

    if (command->flags && options_parse(argc, argv, command->flags, &options, &failure))
        return report_failure(&failure);
    if (options.given[OPTION_HELP])
        return print_command_help(program, command);
    if (command->flags && !command->takes_operands && options.operands[0]) {
        say("%s takes no \"%s\"; see `%s --help`", command->name, options.operands[0],
            program->name);
        return EXIT_USAGE;
    }
    return command->main(&options);
}

int program_main(const struct program *program, int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    const struct subcommand *command = find_command(program, name);

    if (command)
        return run_command(program, command, argc - 1, argv + 1);
    if (equals(name, "--help") || equals(name, "-h") || equals(name, "help")) {
        command = find_command(program, argv[2]);
        return command && command->flags ? print_command_help(program, command)
                                         : print_help(program);
    }
    if (equals(name, "--version"))
        return printf("%s " DFTRACERD_VERSION "\n", program->name) < 0;
    if (equals(name, "--completions"))
        return print_completions(program, argv[2]);
    if (*name)
        say("unknown command \"%s\"; see `%s --help`", name, program->name);
    else
        say("a command is needed, such as %s; see `%s --help`", program->commands->name,
            program->name);
    return EXIT_USAGE;
}
