#include "extension.h"

#include "loader.h"
#include "programs.h"
#include "wait_calls.h"

#include <bpf/libbpf.h>

static bool is_among(const char *name, const char *const *names)
{
    while (*names && !equals(*names, name))
        names++;
    return *names;
}

struct bpf_object *extension_open(const char *name, const char *bytes, size_t size,
                                  const char *const *own_maps)
{
    struct bpf_object *object = loader_open(name, bytes, size);
    struct wait_settings settings = {};
    struct bpf_map *map;

    if (!object)
        return NULL;
    wait_calls_fill(&settings);
    int result = bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.waits"),
                                            &settings, sizeof(settings));

    bpf_object__for_each_map (map, object) {
        int fd = programs_table_fd(bpf_map__name(map));

        if (!result && fd >= 0 && !is_among(bpf_map__name(map), own_maps))
            result = bpf_map__reuse_fd(map, fd);
    }
    if (!result)
        return object;
    loader_close(object);
    return NULL;
}

void *extension_map_table(struct bpf_object *object, const char *name, size_t size)
{
    return map_table(bpf_object__find_map_fd_by_name(object, name), size);
}

int extension_run(struct bpf_object *object, uint64_t first, uint64_t second, uint64_t third)
{
    return run_program(bpf_program__fd(bpf_object__find_program_by_name(object, "run_command")),
                       (uint64_t[COMMAND_WORDS]){first, second, third});
}
