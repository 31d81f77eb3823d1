#include "options.h"

#include "lib/base/values.h"
#include "lib/protocol/client.h"

#include <getopt.h>
#include <limits.h>

const char recording_options_help[] =
    "Options for a recording:\n"
    "  -o, --output PREFIX   write PREFIX-APP-PID.pfw.gz (default ./trace; DFTRACER_LOG_FILE)\n"
    "  -d, --data-dir DIR    record only files under DIR; repeatable, or \"all\" "
    "(DFTRACER_DATA_DIR)\n"
    "                        without it: every file but the system's and the interpreter's\n"
    "      --no-compress     write plain .pfw files (DFTRACER_TRACE_COMPRESSION=0)\n"
    "      --layers LIST     also record faults (on mapped files) or stdio (fread...; run only)\n"
    "      --duration TIME   stop recording after TIME: 30, 500ms, 5m, 2h\n"
    "      --aggregate INTERVAL\n"
    "                        write only totals by file and call, each INTERVAL "
    "(DFTRACER_AGGREGATE)\n"
    "      --min-duration TIME\n"
    "                        keep slower calls whole, and total the rest (DFTRACER_MIN_DURATION)\n"
    "      --spool DIR       write in DIR, and move the files into place at the end "
    "(DFTRACER_SPOOL)\n"
    "  -q, --quiet           print no summary, only warnings\n"
    "Flags beat DFTRACER_* variables, which beat the YAML file in DFTRACER_CONFIGURATION.\n";

enum { NO_COMPRESS = 256, LAYERS, DURATION, AGGREGATE, MIN_DURATION, SPOOL, PID, CGROUP, JOB };

static const struct option long_options[] = {
    {"pid", required_argument, NULL, PID},
    {"cgroup", required_argument, NULL, CGROUP},
    {"job", required_argument, NULL, JOB},
#define TARGET_OPTIONS 3
    {"output", required_argument, NULL, 'o'},
    {"data-dir", required_argument, NULL, 'd'},
    {"no-compress", no_argument, NULL, NO_COMPRESS},
    {"layers", required_argument, NULL, LAYERS},
    {"duration", required_argument, NULL, DURATION},
    {"aggregate", required_argument, NULL, AGGREGATE},
    {"min-duration", required_argument, NULL, MIN_DURATION},
    {"spool", required_argument, NULL, SPOOL},
    {"quiet", no_argument, NULL, 'q'},
    {"help", no_argument, NULL, 'h'},
    {},
};

int fail_on_option(int code, char **argv, struct failure *failure)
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

int check_number(const char *text, const char *what, struct failure *failure)
{
    uint64_t number;

    if (parse_count(text, &number) || !number || number > INT_MAX)
        return fail(failure, EINVAL, "\"%s\" is not %s; give a number above 0", text, what);
    return 0;
}

int add_job(struct dft_message *request, const char *text, struct failure *failure)
{
    uint64_t number;

    if (parse_count(text, &number) || !number || number > UINT32_MAX)
        return fail(failure, EINVAL,
                    "\"%s\" is not a job id; give the plain number, as `squeue -o %%A` shows it",
                    text);
    dft_message_addf(request, "job", "%lu", number);
    return 0;
}

static int add_path(const char *flag, const char *key, struct dft_message *request,
                    struct failure *failure)
{
    /* Most likely a variable that the script never set. */
    if (!optarg[strspn(optarg, " ")])
        return fail(failure, EINVAL, "the option %s has an empty value; give a path", flag);
    dft_message_add(request, key, optarg);
    return 0;
}

static int add_time(const char *flag, const char *key, struct dft_message *request,
                    struct failure *failure)
{
    uint64_t ns;

    if (parse_duration(optarg, &ns) || !ns)
        return fail(failure, EINVAL, "%s \"%s\" is no time; use seconds, or 500ms, 5m, 2h", flag,
                    optarg);
    dft_message_add(request, key, optarg);
    return 0;
}

static int take_option(int code, char **argv, struct recording_options *options,
                       struct failure *failure)
{
    switch (code) {
    case 'o':
        return add_path("-o", "output", &options->request, failure);
    case 'd':
        return add_path("-d", "data_dir", &options->request, failure);
    case SPOOL:
        return add_path("--spool", "spool", &options->request, failure);
    case NO_COMPRESS:
        dft_message_add(&options->request, "compress", "0");
        return 0;
    case LAYERS:
        dft_message_add(&options->request, "layers", optarg);
        return 0;
    case DURATION:
        return add_time("--duration", "duration", &options->request, failure);
    case AGGREGATE:
        return add_time("--aggregate", "aggregate", &options->request, failure);
    case MIN_DURATION:
        return add_time("--min-duration", "min_duration", &options->request, failure);
    case PID:
        options->pid = optarg;
        return check_number(optarg, "a process id", failure);
    case CGROUP:
        options->cgroup = optarg;
        return 0;
    case JOB:
        options->job = optarg;
        return 0;
    case 'q':
        options->quiet = true;
        return 0;
    case 'h':
        options->help = true;
        return 0;
    default:
        return fail_on_option(code, argv, failure);
    }
}

int recording_options_parse(int argc, char **argv, enum option_style style,
                            struct recording_options *options, struct failure *failure)
{
    const struct option *accepted =
        long_options + (style == OPTIONS_WITH_TARGET ? 0 : TARGET_OPTIONS);
    const char *letters = style == OPTIONS_THEN_COMMAND ? "+:o:d:qh" : ":o:d:qh";
    int result = 0;

    *options = (struct recording_options){};
    dft_message_add(&options->request, "op", "start");
    dft_request_add_context(&options->request);
    if (getenv("PWD"))
        dft_message_addf(&options->request, "env", "PWD=%s", getenv("PWD"));
    for (int code; !result && (code = getopt_long(argc, argv, letters, accepted, NULL)) != -1;)
        result = take_option(code, argv, options, failure);
    options->operands = argv + optind;
    return result;
}

void recording_options_free(struct recording_options *options)
{
    dft_message_free(&options->request);
}
