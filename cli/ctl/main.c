#include "commands.h"
#include "lib/options/options.h"

static const struct {
    const char *name;
    int (*main)(int argc, char **argv);
} commands[] = {
    {"run", run_main}, {"start", start_main},   {"stop", stop_main},   {"status", status_main},
    {"top", top_main}, {"doctor", doctor_main}, {"spank", spank_main},
};

int print_usage(void)
{
    printf("Usage: dftracer-ctl run [OPTIONS] -- COMMAND...\n"
           "       dftracer-ctl start (--pid PID | --cgroup PATH | --job ID) [OPTIONS]\n"
           "       dftracer-ctl stop (ID | --pid PID | --job ID | --all) [--quiet]\n"
           "       dftracer-ctl status [--json] | top [ID] | doctor\n"
           "\n"
           "Records the file I/O of programs into DFTracer traces, one file per process.\n"
           "It uses the node's dftracerd service (DFTRACER_SOCKET); with none, root gets a private "
           "one.\n"
           "\n"
           "  run      run COMMAND, record it and its descendants, and exit with its status\n"
           "  start    begin recording running processes, and print the recording's id\n"
           "  stop     end a recording, complete its files and print its summary\n"
           "  status   list your recordings, and the calls that they are stalled in\n"
           "  top      watch bandwidth, operations, latency and loss by process and file; q quits\n"
           "  doctor   check that you can trace on this node, and say what is missing\n"
           "\n"
           "%s"
           "\n"
           "Examples:\n"
           "  dftracer-ctl run -o out/train -d /scratch/data -- python train.py\n"
           "  id=$(dftracer-ctl start --pid 4242 -o out/job); sleep 60; dftracer-ctl stop $id\n"
           "  srun dftracer-ctl run -o out/ranks -d /scratch/data -- ./simulation\n"
           "\n"
           "More in dftracer-ctl(1).\n",
           recording_options_help);
    return 0;
}

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "";

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (equals(command, commands[i].name))
            return commands[i].main(argc - 1, argv + 1);
    if (equals(command, "--help") || equals(command, "-h") || equals(command, "help"))
        return print_usage();
    if (equals(command, "--version"))
        return puts("dftracer-ctl " DFTRACERD_VERSION) < 0;
    if (*command)
        say("unknown command \"%s\"; see `dftracer-ctl --help`", command);
    else
        say("a command is needed, such as run; see `dftracer-ctl --help`");
    return EXIT_USAGE;
}
