/* `dftracer-ctl node`: one node's part of a `stacks --job`, a `dump --job` or a `why --job`, under
 * srun. */
#include "commands.h"
#include "dump.h"
#include "evidence.h"
#include "nodes.h"
#include "stacks.h"

/* The words are `stacks FLAGS...`, `dump FLAGS...` or `why PREFIX MARKER FLAGS...`. */
int node_main(struct options *raw)
{
    CLEANUP(options_free) struct options options = {};
    char **words = raw->operands;
    struct failure failure;
    json_t *answer = NULL;
    int count = 0;

    while (words[count])
        count++;
    if (count >= 1 && equals(words[0], "stacks")) {
        if (!options_parse(count, words, FOR_STACKS, &options, &failure))
            stacks_here(&options, &answer, &failure);
    } else if (count >= 1 && equals(words[0], "dump")) {
        if (!options_parse(count, words, FOR_DUMP, &options, &failure))
            dump_here(&options, &answer, &failure);
    } else if (count >= 3 && equals(words[0], "why")) {
        const char *prefix = words[1], *marker = words[2];

        if (access(marker, F_OK)) {
            fail(&failure, ENOENT,
                 "the folder of %s is not shared with this node; give -o a prefix on a file system "
                 "that all nodes have",
                 prefix);
        } else if (!options_parse(count - 2, words + 2, FOR_WHY, &options, &failure)) {
            options.given[OPTION_QUIET] = "1";
            evidence_of_running(&options, prefix, &answer, &failure);
        }
    } else {
        say("`node` is for `why`, `stacks` and `dump` to run on a job's nodes; see `dftracer-ctl "
            "--help`");
        return EXIT_USAGE;
    }
    return nodes_answer(answer, &failure);
}
