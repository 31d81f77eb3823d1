#include "daemon/output/agent.h"
#include "lib/options/options.h"
#include "modes.h"

#include <fcntl.h>

int print_usage(void)
{
    printf("Usage: dftracerd attach PID [OPTIONS]\n"
           "       dftracerd serve [--socket PATH] [--config FILE] [--ring-size SIZE]\n"
           "       dftracerd check\n"
           "\n"
           "Records the file I/O of running processes into DFTracer traces. Needs root.\n"
           "\n"
           "  attach   record PID, its threads and its descendants, until they exit, Ctrl-C or "
           "--duration\n"
           "  serve    be the node's service, in the foreground, for dftracer-ctl and every user\n"
           "  check    try each kernel feature that tracing needs, and say what is missing\n"
           "\n"
           "%s"
           "\n"
           "Examples:\n"
           "  dftracerd attach 4242 -o out/job -d /scratch/data --duration 30\n"
           "  dftracerd serve --ring-size 64M\n"
           "\n"
           "To trace a new command, use dftracer-ctl run. More in dftracerd(8).\n",
           recording_options_help);
    return 0;
}

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "";

    /* Or a message could land in whatever we open next. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_FAILURE;
    if (equals(command, "attach"))
        return attach_main(argc - 1, argv + 1);
    if (equals(command, "serve"))
        return serve_main(argc - 1, argv + 1);
    if (equals(command, "check"))
        return check_main(argc - 1, argv + 1);
    if (equals(command, "private"))
        return private_main(argc - 1, argv + 1);
    if (equals(command, "agent"))
        return agent_main();
    if (equals(command, "--help") || equals(command, "-h") || equals(command, "help"))
        return print_usage();
    if (equals(command, "--version"))
        return puts("dftracerd " DFTRACERD_VERSION) < 0;
    if (*command)
        say("unknown command \"%s\"; see `dftracerd --help`", command);
    else
        say("a command is needed, such as attach or serve; see `dftracerd --help`");
    return EXIT_USAGE;
}
