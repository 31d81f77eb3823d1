#include "survey.h"

#include "daemon/layers/table.h"
#include "daemon/shards/shares.h"
#include "lib/base/deadline.h"

#define PROC_PATIENCE_NS (2 * NS_PER_SECOND)
#define STACKS_PATIENCE_NS (PROC_PATIENCE_NS * 3 / 4)

struct survey {
    struct session *session;
    struct pending_call *calls;
    struct sleeper *sleepers;
};

static void list_calls(void *argument)
{
    struct survey *survey = argument;

    survey->calls = pending_list(survey->session->recording, shares_find_name, true);
}

static void list_sleepers(void *argument)
{
    struct survey *survey = argument;
    struct live_stacks *live = survey->session->layers & LAYER_BIT(STACKS)
                                   ? live_stacks_open(now_ns() + STACKS_PATIENCE_NS)
                                   : NULL;

    survey->sleepers = sleepers_list(survey->session->recording, live);
    if (live)
        live_stacks_close(live);
}

static void discard_survey(void *argument)
{
    struct survey *survey = argument;

    INCREASE(survey->session->stuck_surveys, -1);
    pending_free(&survey->calls);
    sleepers_free(&survey->sleepers);
    session_drop(&survey->session);
    free(survey);
}

/* Returns whether it was done in time. */
static bool take_survey(struct session *session, void (*list)(void *), struct survey *result)
{
    if (LOAD(session->stuck_surveys) > 0)
        return false;
    struct survey *survey = NEW(struct survey);

    survey->session = session_hold(session);
    if (!finishes_within(PROC_PATIENCE_NS, session->uid, list, discard_survey, survey)) {
        INCREASE(session->stuck_surveys, 1);
        return false;
    }
    *result = *survey;
    session_drop(&survey->session);
    free(survey);
    return true;
}

struct pending_call *survey_pending(struct session *session)
{
    struct survey survey;

    return take_survey(session, list_calls, &survey)
               ? survey.calls
               : pending_list(session->recording, shares_find_name, false);
}

struct sleeper *survey_sleepers(struct session *session)
{
    struct survey survey;

    return (session->layers & LAYER_BIT(WAITS)) && take_survey(session, list_sleepers, &survey)
               ? survey.sleepers
               : NULL;
}
