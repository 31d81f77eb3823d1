#include "mpi_sums.h"

#include "call.h"
#include "lib/open_regions.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#define SPAN_NS 250000000
#define SUMS_MAX 16
#define FIRST_SLOT 8 /* the earlier ones are for calls in progress */

/* As it lies in a record. */
struct __attribute__((packed)) figure {
    uint8_t type, use;
    char empty_key;
    int64_t value;
};

struct sum {
    struct dft_event event;
    void *region;
    char *shown; /* the figures in the ring */
    _Alignas(struct dftracer_tags) char tag_room[sizeof(struct dftracer_tags) +
                                                 DFT_SUM_FIGURES * sizeof(struct figure)];
};

struct sums {
    size_t count;
    uint32_t ring_generation;
    uint64_t reading;
    struct sum all[SUMS_MAX];
};

static THREAD_LOCAL struct sums *own;
static pthread_key_t key;
static bool has_key;

static struct figure *figures_of(struct sum *sum)
{
    return (struct figure *)((struct dftracer_tags *)sum->tag_room)->bytes;
}

/* Those of another ring are a parent's. Those of another reading went to the daemon as it left. */
static bool are_current(const struct sums *sums)
{
    return sums->ring_generation == dft_ring_generation &&
           sums->reading == dft_listeners() / DFT_ONE_READING;
}

void mpi_sums_write(void)
{
    struct sums *sums = own;

    for (size_t i = 0; sums && i < sums->count; i++)
        dft_region_close(are_current(sums) ? &sums->all[i].event : NULL, sums->all[i].region);
    if (sums)
        sums->count = 0;
}

static void end_thread(void *sums)
{
    mpi_sums_write();
    own = NULL;
    free(sums);
}

__attribute__((constructor)) static void make_key(void)
{
    has_key = !pthread_key_create(&key, end_thread);
}

__attribute__((destructor)) static void end_process(void)
{
    int saved_errno = errno;

    mpi_sums_write();
    errno = saved_errno;
}

static void add(struct sum *sum, const struct dft_event *call, int64_t bytes)
{
    struct figure *figures = figures_of(sum);
    int64_t ns = call->end_ns - call->start_ns;

    figures[DFT_SUM_CALLS].value++;
    figures[DFT_SUM_NS].value += ns;
    figures[DFT_SUM_LEAST_NS].value = MIN(figures[DFT_SUM_LEAST_NS].value, ns);
    figures[DFT_SUM_MOST_NS].value = MAX(figures[DFT_SUM_MOST_NS].value, ns);
    if (bytes >= 0)
        figures[DFT_SUM_BYTES].value = MAX(figures[DFT_SUM_BYTES].value, 0) + bytes;
    figures[DFT_SUM_SPAN_NS].value = call->end_ns - sum->event.start_ns;
    sum->event.end_ns = call->end_ns;
}

static bool begin_sum(struct sums *sums, const struct dft_event *call, int64_t bytes)
{
    struct sum *sum = &sums->all[sums->count];
    struct dftracer_tags *tags = dft_tags_at(sum->tag_room, sizeof(sum->tag_room));
    struct figure *figures = figures_of(sum);

    tags->size = DFT_SUM_FIGURES * sizeof(*figures);
    for (int i = 0; i < DFT_SUM_FIGURES; i++)
        figures[i] = (struct figure){.type = DFTRACER_TAG_INT};
    figures[DFT_SUM_LEAST_NS].value = INT64_MAX;
    figures[DFT_SUM_BYTES].value = -1;
    sum->event = *call;
    sum->event.level = DFT_WRAPPED_LEVEL(wrapped_layer.id, DFT_FORM_SUM, FIRST_SLOT + sums->count);
    sum->event.tags = tags;
    add(sum, call, bytes);
    sums->ring_generation = dft_ring_generation;
    sums->reading = dft_listeners() / DFT_ONE_READING;
    sum->region = dft_region_open(&sum->event);
    sum->shown = dft_region_shown_tags(sum->region);
    if (sum->shown)
        sums->count++;
    else
        dft_region_close(&sum->event, sum->region);
    return true;
}

bool mpi_sums_add(const struct dft_event *call, int64_t bytes)
{
    if (!own && has_key && (own = calloc(1, sizeof(*own))))
        pthread_setspecific(key, own);

    struct sums *sums = own;

    if (!sums)
        return false;
    if (sums->count && (call->end_ns - sums->all->event.start_ns > SPAN_NS || !are_current(sums)))
        mpi_sums_write();
    for (struct sum *sum = sums->all; sum < sums->all + sums->count; sum++) {
        if (sum->event.name != call->name)
            continue;
        add(sum, call, bytes);
        memcpy(sum->shown, figures_of(sum), DFT_SUM_FIGURES * sizeof(struct figure));
        return true;
    }
    if (sums->count == SUMS_MAX)
        mpi_sums_write();
    return begin_sum(sums, call, bytes);
}
