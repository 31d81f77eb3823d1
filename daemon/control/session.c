#include "session.h"

#include "daemon/layers/table.h"

uint16_t session_layers(const struct session *session, bool io, bool regions)
{
    uint16_t of_regions = layers_of_regions();

    /* Wrapped calls travel among the regions. */
    regions |= io && (session->layers & (LAYER_BIT(MPI) | LAYER_BIT(HDF5)));
    return session->layers &
           ((io && LOAD(session->io) ? ~of_regions : 0) | (regions ? of_regions : 0));
}

struct session *session_hold(struct session *session)
{
    INCREASE(session->references, 1);
    return session;
}

void session_drop(struct session **place)
{
    struct session *session = *place;

    *place = NULL;
    if (!session || INCREASE(session->references, -1))
        return;
    if (session->recording)
        probe_set_release(&session->probes);
    flight_free(session->flight);
    recording_free(session->recording);
    free(session->target);
    free(session->output);
    free(session->spool);
    free(session->summary);
    free(session);
}
