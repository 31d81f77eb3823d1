#include "agent/main.h"
#include "lib/options/program.h"
#include "modes.h"
#include "unwinder/main.h"

#include <fcntl.h>

static int become_agent(struct options *options)
{
    (void)options;
    return agent_main();
}

static int become_unwinder(struct options *options)
{
    (void)options;
    return unwinder_main();
}

static const struct subcommand commands[] = {
    {"attach", attach_main, FOR_ATTACH, true,
     "record PID, its threads and its descendants, until they exit, Ctrl-C or --duration",
     "PID [OPTIONS]", "  dftracerd attach 4242 -o out/job -d /scratch/data --duration 30\n"},
    {"serve", serve_main, FOR_SERVE, false,
     "be the node's service, in the foreground, for dftracer-ctl and every user",
     "[--socket PATH] [--config FILE] [--ring-size SIZE] [--metrics-file FILE]",
     "  dftracerd serve --ring-size 64M\n"},
    {"check", check_main, FOR_CHECK, false,
     "try each kernel feature that tracing needs, and say what is missing", "",
     "  dftracerd check\n"},
    {.name = "site-folder", .main = site_folder_main},
    {.name = "private", .main = private_main},
    {.name = "agent", .main = become_agent},
    {.name = "unwinder", .main = become_unwinder},
    {},
};

static const struct program program = {
    .name = "dftracerd",
    .commands = commands,
    .purpose = "Records the file I/O of running processes into DFTracer traces. Needs root.\n",
    .help_after = "Examples:\n"
                  "  dftracerd attach 4242 -o out/job -d /scratch/data --duration 30\n"
                  "  dftracerd serve --ring-size 64M\n"
                  "\n"
                  "To trace a new command, use dftracer-ctl run. More in dftracerd(8).\n",
};

int main(int argc, char **argv)
{
    /* Or a message could land in whatever we open next. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_FAILURE;
    return program_main(&program, argc, argv);
}
