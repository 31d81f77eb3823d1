/* `dftracer-ctl dump`. */
#include "dump.h"

#include "commands.h"
#include "daemon.h"
#include "lib/client/dumps.h"
#include "nodes.h"
#include "start_stop.h"

#define NODES_PATIENCE_NS (300 * NS_PER_SECOND)

static int compose(const struct options *options, struct dft_message *request,
                   struct failure *failure)
{
    dft_message_add(request, "op", "dump");
    return add_selection(options, request, failure);
}

int dump_here(const struct options *options, json_t **answer, struct failure *failure)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};
    int result = compose(options, &request, failure);
    AUTO_CLOSE int connection = result ?: daemon_connect(failure);

    if ((result = connection < 0 ? connection : daemon_ask(connection, &request, &reply, failure)))
        return result;
    *answer = json_pack("{so}", "dumps", dumps_in_reply(&reply));
    return 0;
}

static bool print_answer(const json_t *answer, bool quiet)
{
    const char *host = text_in(answer, "host");
    AUTO_FREE char *place = format_string("%s%s", *host ? " on " : "", host);

    return print_dumps(json_object_get(answer, "dumps"), place, quiet);
}

int dump_main(struct options *options)
{
    AUTO_MESSAGE struct dft_message request = {};
    bool quiet = options->given[OPTION_QUIET];
    json_auto_t *answer = NULL;
    struct failure failure;
    struct nodes nodes = {};
    int is_spread = compose(options, &request, &failure) ?: nodes_find(options, &nodes, &failure);

    if (is_spread < 0 || (!is_spread && dump_here(options, &answer, &failure)))
        return report_failure(&failure);
    if (!is_spread)
        return print_answer(answer, quiet) ? 0 : EXIT_FAILURE;
    json_auto_t *answers =
        nodes_ask(&nodes, (const char *[]){"dump", NULL}, options, NODES_PATIENCE_NS);
    bool are_whole = json_array_size(answers) == nodes.count;

    for (size_t i = 0; i < json_array_size(answers); i++)
        are_whole &= print_answer(json_array_get(answers, i), quiet);
    return are_whole ? 0 : EXIT_FAILURE;
}
