/* A recording's settings: the request's flags, over its environment, over the YAML file. */
#pragma once

#include "lib/base/failure.h"

#define DATA_DIRS_MAX 256

/*
 * Runs as the user, in their working directory. Beside the client's fields, `request` may have:
 *   log            INIT's log, which beats `output`
 *   fallback_log   INIT's log, used if nothing else names an output
 *   data_dirs      INIT's data dirs, which add to the others
 *   if_enabled     go idle unless DFTRACER_ENABLE or the YAML file turn tracing on
 *   forgiving      the job runs whatever the answer; see mistakes.h
 *   no_output      go idle in any case
 *
 * `settings` gets:
 *   enable, io, tids, core_affinity, compress   0 or 1
 *   time_metric                                 NS, US, MS or SEC
 *   folder, typed_folder, base, exact           where files go; `exact` if `log` names one
 *   spool                                       where they wait until complete, as typed
 *   all                                         if every file is data
 *   data_dir, each followed by its `spelling`s  the absolute paths that stand for it
 *   data_exists                                 if some data dir is there already
 *   faults, preload                             if those layers are on; `preload` is stdio
 *   interval_ns, min_duration_ns                if calls are summed
 *   inclusion, exclusion                        each a rule for which are
 *   warning, idle
 */
int settings_resolve(const struct dft_message *request, struct dft_message *settings,
                     struct failure *failure);
