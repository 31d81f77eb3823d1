#include "excerpts.h"

#include "daemon/recording/preview.h"
#include "table.h"

void excerpts_gather(struct member *member, void *argument)
{
    struct gathering *gathering = argument;
    struct process *process = member->process;
    struct preview preview;

    for (const struct pending_call *call = gathering->calls; call; call = call->next)
        if (call->process == process->serial && call->identity)
            member_identify(member, call->identity);
    preview_begin(&preview, member);
    layers_preview(process, 1 << member->place);
    pending_write(&preview.stand_in, gathering->calls);
    waits_preview(&preview.stand_in, gathering->sleepers);
    preview_end(&preview);
    /* Afterwards, so that what ends just now is seen twice, which the dump mends, and not never. */
    layers_bring_up_to_date(process);
    struct excerpt *excerpts = preview_take(&preview, gathering->dump, gathering->since_ns);

    DL_CONCAT(gathering->excerpts, excerpts);
}
