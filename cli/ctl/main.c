#include "commands.h"
#include "lib/options/program.h"

static const struct subcommand commands[] = {
    {"run", run_main, FOR_RUN, true,
     "run COMMAND, record it and its descendants, and exit with its status"},
    {"start", start_main, FOR_START, true,
     "begin recording running processes, and print the recording's id"},
    {"stop", stop_main, FOR_STOP, true,
     "end a recording, complete its files and print its summary"},
    {"dump", dump_main, FOR_DUMP, true,
     "write what a recording with --keep-last holds, and let it go on"},
    {"status", status_main, FOR_STATUS, false,
     "list your recordings, and the calls that they are stalled in"},
    {"top", top_main, FOR_TOP, true,
     "watch bandwidth, operations, latency and loss by process and file; q quits"},
    {"stacks", stacks_main, FOR_STACKS, false,
     "show what every thread of a job is doing now, and where in its code"},
    {"why", why_main, FOR_WHY, true,
     "record a slow or hung job for 10 s, or COMMAND to its end, and name the cause"},
    {"doctor", doctor_main, FOR_DOCTOR, false,
     "check that you can trace on this node, and say what is missing"},
    {.name = "announce", .main = announce_main},
    {.name = "node", .main = node_main},
    {.name = "spank", .main = spank_main},
    {},
};

static const struct program program = {
    .name = "dftracer-ctl",
    .commands = commands,
    .help_before =
        "Usage: dftracer-ctl run [OPTIONS] -- COMMAND...\n"
        "       dftracer-ctl start (--pid PID | --cgroup PATH | --job ID) [OPTIONS]\n"
        "       dftracer-ctl stop (ID | --pid PID | --job ID | --all) [--quiet]\n"
        "       dftracer-ctl dump (ID | --pid PID | --job ID | --all) [--quiet]\n"
        "       dftracer-ctl status [--json] | top [ID] | doctor\n"
        "       dftracer-ctl stacks [--json] (--pid PID | --job ID)\n"
        "       dftracer-ctl why [--json] [OPTIONS] (--pid PID | --job ID | -- COMMAND...)\n"
        "\n"
        "Records the file I/O of programs into DFTracer traces, one file per process.\n"
        "It uses the node's dftracerd service (DFTRACER_SOCKET); with none, root gets a private "
        "one.\n",
    .help_after =
        "Examples:\n"
        "  dftracer-ctl why --pid 4242\n"
        "  dftracer-ctl run -o out/train -d /scratch/data -- python train.py\n"
        "  id=$(dftracer-ctl start --pid 4242 -o out/job); sleep 60; dftracer-ctl stop $id\n"
        "  srun dftracer-ctl run -o out/ranks -d /scratch/data -- ./simulation\n"
        "\n"
        "More in dftracer-ctl(1).\n",
};

int main(int argc, char **argv)
{
    return program_main(&program, argc, argv);
}
