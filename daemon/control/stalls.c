#include "stalls.h"

#include "lib/base/deadline.h"

#define PROC_PATIENCE_NS (2 * NS_PER_SECOND)

struct survey {
    struct session *session;
    struct stalled_call *calls;
};

static void take_survey(void *argument)
{
    struct survey *survey = argument;

    survey->calls = in_flight_list(survey->session->recording, true);
}

static void discard_survey(void *argument)
{
    struct survey *survey = argument;

    INCREASE(survey->session->stuck_surveys, -1);
    in_flight_free(&survey->calls);
    session_drop(&survey->session);
    free(survey);
}

struct stalled_call *stalls_list(struct session *session)
{
    if (LOAD(session->stuck_surveys) > 0)
        return in_flight_list(session->recording, false);
    struct survey *survey = NEW(struct survey);

    survey->session = session_hold(session);
    if (!finishes_within(PROC_PATIENCE_NS, session->uid, take_survey, discard_survey, survey)) {
        INCREASE(session->stuck_surveys, 1);
        return in_flight_list(session->recording, false);
    }
    struct stalled_call *calls = survey->calls;

    session_drop(&survey->session);
    free(survey);
    return calls;
}
