/* Pauses as a thread would that is preempted between writing a region and freeing its slot. */
#include "lib/open_regions.h"

#include <dftracer/dftracer.h>

#include <stdio.h>
#include <unistd.h>

int main(void)
{
    struct dft_event region = {.kind = DFTRACER_PROBE_REGION, .name = "ended", .level = 1};

    DFTRACER_C_INIT_NO_BIND(NULL, NULL, NULL);
    region.start_ns = dft_now_ns();
    if (!dft_region_open(&region))
        return 2;
    region.end_ns = dft_now_ns();
    dft_emit(&region);
    dprintf(STDOUT_FILENO, "paused %d\n", getpid());
    return getchar();
}
