#include "summary_settings.h"

#include "lib/base/values.h"

#define GLOBS_MAX 64

static int add_globs(const struct choices *choices, enum option_id id, const char *key,
                     struct failure *failure)
{
    const struct option_row *row = &option_rows[id];
    int count = 0;

    dft_message_foreach (list, choices->request, row->field) {
        AUTO_FREE char *copy = copy_string(list);
        int before = count;

        if (!is_on(choices, OPTION_SUMMARY))
            return fail(failure, EINVAL, "%s is for a summary; add --summary, or use --data-dir",
                        row->flag);
        for (char *rest = copy, *glob; (glob = strsep(&rest, ","));) {
            size_t length = strlen(glob = trim(glob));

            while (length > 1 && glob[length - 1] == '/')
                glob[--length] = '\0';
            if (*glob != '/' && strchr(glob, '/'))
                return fail(
                    failure, EINVAL,
                    "%s has \"%s\"; give a mount point's whole path, or a type such as nfs4",
                    row->flag, glob);
            if (length && ++count > GLOBS_MAX)
                return fail(failure, EINVAL, "%s has more than %d mounts; join some with *",
                            row->flag, GLOBS_MAX);
            if (length)
                dft_message_add(choices->settings, key, glob);
        }
        if (count == before)
            return fail(failure, EINVAL, "%s is empty; give mount points or types", row->flag);
    }
    return 0;
}

static void set_aside(struct choices *choices, enum option_id id)
{
    const struct option_row *row = &option_rows[id];

    if (choices->of[id].source != NOT_GIVEN && !equals(chosen(choices, id), "0"))
        dft_message_addf(choices->settings, "warning", "%s has no effect on a summary",
                         choices->of[id].source == FROM_FLAG ? row->flag : row->variable);
    dft_message_free(&choices->of[id].items);
}

int summary_settings_resolve(struct choices *choices, struct failure *failure)
{
    static const enum option_id unused[] = {
        OPTION_LAYERS,      OPTION_STDIO,       OPTION_AGGREGATE,        OPTION_SUM_REGIONS,
        OPTION_SPOOL,       OPTION_AGGREGATION, OPTION_AGGREGATION_FILE, OPTION_AGGREGATION_TYPE,
        OPTION_INTERVAL_MS, OPTION_KEEP_LAST,   OPTION_KEEP_MEMORY,      OPTION_DUMP_ON,
        OPTION_DUMP_PAUSE,  OPTION_MAX_DUMPS,   OPTION_TIME_METRIC,
    };
    static const char *const passed_on[] = {"summary_fact", "summary_uid"};
    int result = add_globs(choices, OPTION_MOUNTS, "mount", failure)
                     ?: add_globs(choices, OPTION_SKIP_MOUNTS, "skip_mount", failure);

    if (result || !is_on(choices, OPTION_SUMMARY))
        return result;
    dft_message_add(choices->settings, "summary", "1");
    for (size_t i = 0; i < ARRAY_SIZE(unused); i++)
        set_aside(choices, unused[i]);
    /* Slower calls come whole, so that the slowest can be named. */
    if (!chosen(choices, OPTION_MIN_DURATION))
        dft_message_add(&choices->of[OPTION_MIN_DURATION].items, "item", "1ms");
    for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
        dft_message_foreach (value, choices->request, passed_on[i])
            dft_message_add(choices->settings, passed_on[i], value);
    return 0;
}
