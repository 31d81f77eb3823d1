#include "table.h"

#include "daemon/kernel/programs.h"
#include "daemon/recording/member.h"
#include "lib/options/settings.h"

enum when { WITH_IO, WITH_REGIONS, ON_REQUEST, BY_PRELOAD, BY_COLLECTOR, BY_WRAPPERS };

#define LAYER(id, name, ...) extern const struct layer name##_layer;
#include "bpf/layer_table.h"
#undef LAYER

static const struct {
    const char *name;
    enum when when;
    const struct layer *layer;
} rows[LAYER_COUNT] = {
#define LAYER(id, name, category, when, ...) {#name, when, &name##_layer},
#include "bpf/layer_table.h"
#undef LAYER
};

static struct program_group groups[LAYER_COUNT];
static const struct reader *readers[RECORD_KINDS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned users[LAYER_COUNT];

__attribute__((constructor)) static void index_readers(void)
{
    for (int i = 0; i < LAYER_COUNT; i++)
        for (size_t j = 0; j < ARRAY_SIZE(rows[i].layer->readers); j++)
            if (rows[i].layer->readers[j].read)
                readers[rows[i].layer->readers[j].kind] = &rows[i].layer->readers[j];
}

int layers_load(const char *variant, struct failure *failure)
{
    for (int i = 0; i < LAYER_COUNT; i++)
        groups[i] = (struct program_group){.names = rows[i].layer->programs,
                                           .is_supported = rows[i].layer->is_supported,
                                           .is_late = rows[i].when == ON_REQUEST};
    int result = programs_load(variant, groups, LAYER_COUNT, failure);

    if (!result)
        kernel_map_tables();
    return result;
}

void layers_do_without_kernel(const struct failure *reason)
{
    for (int i = 0; i < LAYER_COUNT; i++)
        groups[i].is_usable = rows[i].when == WITH_REGIONS;
    programs_do_without(reason);
    kernel_map_tables();
}

uint16_t layers_wanted(const struct dft_message *settings)
{
    bool io = equals(dft_message_get(settings, "io"), "1");
    uint16_t layers = dft_message_get(settings, "summary") ? 0 : layers_of_regions();

    for (int i = 0; i < LAYER_COUNT; i++)
        if ((io || rows[i].when == BY_COLLECTOR) &&
            (rows[i].when == WITH_IO || settings_have_layer(settings, rows[i].name)))
            layers |= 1 << i;
    return layers;
}

uint16_t layers_of_regions(void)
{
    uint16_t layers = 0;

    for (int i = 0; i < LAYER_COUNT; i++)
        layers |= (rows[i].when == WITH_REGIONS) << i;
    return layers;
}

uint16_t layers_acquire(uint16_t layers)
{
    LOCKED(&mutex);

    for (int i = 0; i < LAYER_COUNT; i++) {
        int (*attach)(void) = rows[i].layer->attach;

        if ((layers >> i & 1) && groups[i].is_usable && (users[i] || !attach || !attach()))
            users[i]++;
        else
            layers &= ~(1 << i);
    }
    return layers;
}

void layers_release(uint16_t layers)
{
    LOCKED(&mutex);

    for (int i = 0; i < LAYER_COUNT; i++)
        if ((layers >> i & 1) && !--users[i] && rows[i].layer->detach)
            rows[i].layer->detach();
}

const struct reader *layers_reader(unsigned kind)
{
    return kind < RECORD_KINDS ? readers[kind] : NULL;
}

int layers_harvest(struct process *process)
{
    int result = 0;

    for (int i = 0; i < LAYER_COUNT; i++)
        if (process->layer_state[i] && rows[i].layer->harvest)
            result = rows[i].layer->harvest(process) ?: result;
    return result;
}

void layers_tend(struct process *process, uint64_t time_ns)
{
    for (int i = 0; i < LAYER_COUNT; i++)
        if (rows[i].layer->tend)
            rows[i].layer->tend(process, time_ns);
}

bool layers_hold_events(const struct process *process, uint64_t until_ns)
{
    for (int i = 0; i < LAYER_COUNT; i++)
        if (process->layer_state[i] && rows[i].layer->holds_events &&
            rows[i].layer->holds_events(process, until_ns))
            return true;
    return members_await_layouts(process, until_ns);
}

void layers_settle(struct process *process, uint8_t audience)
{
    for (int i = 0; i < LAYER_COUNT; i++)
        if (rows[i].layer->settle)
            rows[i].layer->settle(process, audience);
}

void layers_preview(struct process *process, uint8_t audience)
{
    for (int i = 0; i < LAYER_COUNT; i++)
        if (process->layer_state[i] && rows[i].layer->preview)
            rows[i].layer->preview(process, audience);
}

void layers_bring_up_to_date(struct process *process)
{
    for (int i = 0; i < LAYER_COUNT; i++)
        if (process->layer_state[i] && rows[i].layer->bring_up_to_date)
            rows[i].layer->bring_up_to_date(process);
}

void layers_forget(struct process *process)
{
    for (int i = 0; i < LAYER_COUNT; i++)
        if (process->layer_state[i])
            rows[i].layer->forget(process);
}
