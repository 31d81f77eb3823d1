/*
 * The two messages by which the daemon has an agent resolve a recording's settings.
 *
 * The request has the client's context and flags, and may have:
 *   log            INIT's log, which beats `output`
 *   fallback_log   INIT's log, used if nothing else names an output
 *   data_dirs      INIT's data dirs, which add to the others
 *   if_enabled     go idle unless DFTRACER_ENABLE or the YAML file turn tracing on
 *   forgiving      the job runs whatever the answer, so a mistake is only a warning
 *   no_output      go idle in any case
 *   job            the id of the job that is its target
 *
 * For the site's summary of a job, it may also have:
 *   summary_uid, summary_fact   the job's user, and each KEY=VALUE for the summary's head
 *   summary_exact               the file's name lacks the host
 *   summary_resume              continue the summary of that name, if there is one
 *
 * The settings have the `setting` of each row of option_table.h that has a value, and:
 *   io, compress                                0 or 1
 *   time_metric                                 NS, US, MS or SEC
 *   folder, typed_folder, base, exact           where files go; `exact` if `log` names one
 *   all                                         if every file is data
 *   data_dir, each followed by its `spelling`s  the absolute paths that stand for it
 *   data_exists                                 if some data dir is there already
 *   layer                                       each layer that is on only because it was named
 *   preload                                     each that needs a library again, for the client
 *   interval_ns, min_duration_ns                if calls are summed
 *   only_floods                                 if only those of a flood are
 *   sum_regions                                 if regions are too
 *   min_wait_ns, sample_rate                    for the waits and stacks layers
 *   keep_ns, keep_bytes, max_dumps              for a flight recorder, and then perhaps
 *   dump_pause_ns, dump_on                      of which the second may repeat
 *   inclusion, exclusion                        each a rule for which are
 *   summary, mount, skip_mount                  if it writes one, and each glob for its mounts
 *   job, summary_uid, summary_fact              as in the request
 *   EARLIER_LINE, each followed by its args     the name of each line of the summary to continue
 *   warning, idle
 */
#pragma once

#include "lib/base/failure.h"

#define DATA_DIRS_MAX 256

#define SUMMARY_FORMAT 1
#define SUMMARY_SIZE_MAX 1000000
#define EARLIER_LINE "earlier"
#define EARLIER_ARG "earlier." /* and its key. An array's numbers have spaces between them */

static inline bool names_trace_file(const char *path)
{
    return ends_with(path, ".pfw") || ends_with(path, ".pfw.gz");
}

/* A variable of the client's environment, or NULL. */
static inline const char *request_variable(const struct dft_message *request, const char *name)
{
    size_t length = strlen(name);

    dft_message_foreach (entry, request, "env")
        if (starts_with(entry, name) && entry[length] == '=')
            return entry + length + 1;
    return NULL;
}

/* Where the files go, up to APP. */
static inline char *settings_prefix(const struct dft_message *settings)
{
    return format_string("%s/%s", dft_message_get(settings, "folder") ?: "",
                         dft_message_get(settings, "base") ?: "");
}

static inline bool settings_have_layer(const struct dft_message *settings, const char *name)
{
    dft_message_foreach (layer, settings, "layer")
        if (equals(layer, name))
            return true;
    return false;
}

#define SAMPLE_RATE_MAX 1000
