#include "survey.h"

#include "daemon/shards/shares.h"
#include "lib/base/deadline.h"

#define PROC_PATIENCE_NS (2 * NS_PER_SECOND)

struct survey {
    struct session *session;
    struct pending_call *calls;
};

static void take_survey(void *argument)
{
    struct survey *survey = argument;

    survey->calls = pending_list(survey->session->recording, shares_find_name, true);
}

static void discard_survey(void *argument)
{
    struct survey *survey = argument;

    INCREASE(survey->session->stuck_surveys, -1);
    pending_free(&survey->calls);
    session_drop(&survey->session);
    free(survey);
}

struct pending_call *survey_pending(struct session *session)
{
    if (LOAD(session->stuck_surveys) > 0)
        return pending_list(session->recording, shares_find_name, false);
    struct survey *survey = NEW(struct survey);

    survey->session = session_hold(session);
    if (!finishes_within(PROC_PATIENCE_NS, session->uid, take_survey, discard_survey, survey)) {
        INCREASE(session->stuck_surveys, 1);
        return pending_list(session->recording, shares_find_name, false);
    }
    struct pending_call *calls = survey->calls;

    session_drop(&survey->session);
    free(survey);
    return calls;
}
