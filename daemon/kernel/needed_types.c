#include "needed_types.h"

#include "lib/base/basics.h"

#include <bpf/btf.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>

#define FLAVOUR_MARK "___"
#define NAME_BITS 16

struct needed_types {
    int fd, result;
    char path[32];
    const struct btf *own;
    pthread_t writer;
    bool has_writer;
};

struct needed_types *needed_types_new(void)
{
    struct rlimit size;

    if (getrlimit(RLIMIT_FSIZE, &size) || size.rlim_cur != RLIM_INFINITY)
        return NULL;
    struct needed_types *types = NEW(struct needed_types);

    types->fd = memfd_create("dftracer_types", MFD_CLOEXEC);
    snprintf(types->path, sizeof(types->path), "/proc/self/fd/%d", types->fd);
    if (types->fd >= 0 && !access(types->path, R_OK))
        return types;
    needed_types_free(types);
    return NULL;
}

const char *needed_types_path(const struct needed_types *types)
{
    return types ? types->path : NULL;
}

/* A hash of a type's name less its flavour, or 0 if no relocation can begin at the type. */
static uint64_t key_of(const struct btf *types, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(types, id);
    uint64_t hash = 0;

    if (!btf_is_composite(type) && !btf_is_any_enum(type) && !btf_is_typedef(type))
        return 0;
    for (const char *at = btf__name_by_offset(types, type->name_off);
         *at && !(*at == '_' && at[1] == '_' && hash && starts_with(at, FLAVOUR_MARK)); at++)
        hash = (hash + *at) * 0x9e3779b97f4a7c15ull | 1;
    return hash;
}

/* Where the key is or belongs, in a table with open addressing. */
static uint64_t *place_of(uint64_t *keys, uint64_t key)
{
    size_t at = key >> (64 - NAME_BITS);

    while (keys[at] && keys[at] != key)
        at = (at + 1) % (1 << NAME_BITS);
    return &keys[at];
}

/* A relocation never follows a pointer, but may reach whatever a type holds by value. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the kernel's structures nest */
static void keep(const struct btf *types, uint32_t id, bool *kept)
{
    const struct btf_type *type = btf__type_by_id(types, id);

    if (!id || !type || kept[id])
        return;
    kept[id] = true;
    if (btf_is_composite(type)) {
        for (int i = 0; i < btf_vlen(type); i++)
            keep(types, btf_members(type)[i].type, kept);
    } else if (btf_is_array(type)) {
        keep(types, btf_array(type)->type, kept);
        keep(types, btf_array(type)->index_type, kept);
    } else if (btf_is_mod(type) || btf_is_typedef(type)) {
        keep(types, type->type, kept);
    }
}

static bool *choose(const struct btf *kernel, const struct btf *own)
{
    AUTO_FREE uint64_t *keys = must(calloc(1 << NAME_BITS, sizeof(*keys)));
    bool *kept = must(calloc(btf__type_cnt(kernel), sizeof(*kept)));
    uint64_t key;

    for (uint32_t id = 1; id < btf__type_cnt(own); id++)
        if ((key = key_of(own, id)))
            *place_of(keys, key) = key;
    for (uint32_t id = 1, count = btf__type_cnt(kernel); id < count; id++)
        if ((key = key_of(kernel, id)) && *place_of(keys, key))
            keep(kernel, id, kept);
    return kept;
}

/* Pointers, and all that is not kept, become `void *`, which libbpf passes over at once. */
static int write_kept(int fd, const struct btf *kernel, const bool *kept)
{
    static const struct btf_type pointer = {.info = BTF_KIND_PTR << 24};
    uint32_t size, count = btf__type_cnt(kernel), end = count;
    const struct btf_header *whole = btf__raw_data(kernel, &size);

    if (!whole)
        return -ENOMEM;
    AUTO_FREE char *types = must(malloc(whole->type_len));
    const char *past_last = (const char *)btf__type_by_id(kernel, 1) + whole->type_len;
    size_t length = 0;

    while (end > 1 && !kept[end - 1])
        end--;
    for (uint32_t id = 1; id < end; id++) {
        const struct btf_type *type = kept[id] ? btf__type_by_id(kernel, id) : &pointer;
        const char *past = (const char *)(&pointer + 1);

        if (btf_is_ptr(type))
            type = &pointer;
        else
            past = id + 1 < count ? (const char *)btf__type_by_id(kernel, id + 1) : past_last;
        memcpy(types + length, type, past - (const char *)type);
        length += past - (const char *)type;
    }
    struct btf_header header = {.magic = BTF_MAGIC,
                                .version = BTF_VERSION,
                                .hdr_len = sizeof(header),
                                .type_len = length,
                                .str_off = length,
                                .str_len = whole->str_len};
    const struct iovec parts[] = {{&header, sizeof(header)},
                                  {types, length},
                                  {(void *)btf__str_by_offset(kernel, 0), whole->str_len}};

    return writev(fd, parts, ARRAY_SIZE(parts)) ==
                   (ssize_t)(sizeof(header) + length + whole->str_len)
               ? 0
               : -ENOMEM;
}

static void *fill(void *argument)
{
    struct needed_types *types = argument;
    struct btf *kernel = btf__load_vmlinux_btf();

    if (!kernel) {
        types->result = -errno;
        return NULL;
    }
    AUTO_FREE bool *kept = choose(kernel, types->own);

    types->result = write_kept(types->fd, kernel, kept);
    btf__free(kernel);
    return NULL;
}

void needed_types_begin(struct needed_types *types, const struct btf *own)
{
    if (!types)
        return;
    types->own = own;
    if (!(types->has_writer = !pthread_create(&types->writer, NULL, fill, types)))
        fill(types);
}

int needed_types_wait(struct needed_types *types)
{
    if (!types)
        return 0;
    if (types->has_writer)
        pthread_join(types->writer, NULL);
    types->has_writer = false;
    return types->result;
}

void needed_types_free(struct needed_types *types)
{
    if (!types)
        return;
    needed_types_wait(types);
    close_fd(&types->fd);
    free(types);
}
