#include "large_tables.h"

#include "lib/base/basics.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>

#define LARGE_FROM 1024 /* entries */
#define LARGE_MAX 16

struct large_tables {
    pthread_t maker;
    bool has_maker;
    size_t count, taken;
    struct large_table {
        const struct bpf_map *map;
        const char *name;
        enum bpf_map_type type;
        uint32_t key_size, value_size, entries, flags;
        int fd;
    } list[LARGE_MAX];
};

static void *make_all(void *argument)
{
    struct large_tables *tables = argument;

    for (size_t i; (i = INCREASE(tables->taken, 1) - 1) < tables->count;) {
        struct large_table *table = &tables->list[i];
        LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = table->flags);

        table->fd = bpf_map_create(table->type, table->name, table->key_size, table->value_size,
                                   table->entries, &options);
    }
    return NULL;
}

static int largest_first(const void *left, const void *right)
{
    const struct large_table *a = left, *b = right;

    return (int)(b->entries * (b->key_size + b->value_size)) -
           (int)(a->entries * (a->key_size + a->value_size));
}

struct large_tables *large_tables_begin(struct bpf_object *object)
{
    struct large_tables *tables = NEW(struct large_tables);
    struct bpf_map *map;

    bpf_object__for_each_map (map, object) {
        enum bpf_map_type type = bpf_map__type(map);

        if ((type != BPF_MAP_TYPE_ARRAY && type != BPF_MAP_TYPE_HASH) ||
            bpf_map__max_entries(map) < LARGE_FROM || tables->count == LARGE_MAX)
            continue;
        tables->list[tables->count++] = (struct large_table){
            .map = map,
            .name = bpf_map__name(map),
            .type = type,
            .key_size = bpf_map__key_size(map),
            .value_size = bpf_map__value_size(map),
            .entries = bpf_map__max_entries(map),
            .flags = bpf_map__map_flags(map),
        };
        bpf_map__set_max_entries(map, 1);
    }
    qsort(tables->list, tables->count, sizeof(*tables->list), largest_first);
    tables->has_maker = !pthread_create(&tables->maker, NULL, make_all, tables);
    return tables;
}

int large_tables_finish(struct large_tables *tables, int result)
{
    make_all(tables); /* those that the maker has not begun */
    if (tables->has_maker)
        pthread_join(tables->maker, NULL);
    for (struct large_table *table = tables->list; table < tables->list + tables->count; table++) {
        if (!result && table->fd < 0)
            result = table->fd;
        if (!result && dup3(table->fd, bpf_map__fd(table->map), O_CLOEXEC) < 0)
            result = -errno;
        close_fd(&table->fd);
    }
    free(tables);
    return result;
}
