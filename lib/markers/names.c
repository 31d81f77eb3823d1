#include "names.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#define STORE_SIZE (64 << 20)
#define BUCKET_COUNT 65536
#define TOO_MANY "(too many names)"

/* A name's number is its offset in the store, where 0 is never used. */
static char *_Atomic store;
static _Atomic uint64_t store_used = sizeof(struct name);
static struct name *_Atomic buckets[BUCKET_COUNT];

static struct name spare_string = {.string = {TOO_MANY}, .text = TOO_MANY};
static struct name spare_domain = {.domain = {1, TOO_MANY}, .text = TOO_MANY};

static bool map_store(void)
{
    if (store)
        return true;

    int saved_errno = errno;
    char *none = NULL, *mapped = mmap(NULL, STORE_SIZE, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (mapped != MAP_FAILED && !atomic_compare_exchange_strong(&store, &none, mapped))
        munmap(mapped, STORE_SIZE);
    errno = saved_errno;
    return store;
}

static struct name *make_name(uint64_t scope, const char *text, size_t length)
{
    size_t size = sizeof(struct name) + (length + 8) / 8 * 8;
    uint64_t at = map_store() ? atomic_fetch_add(&store_used, size) : STORE_SIZE;

    if (at + size > STORE_SIZE)
        return NULL;
    struct name *name = (struct name *)(store + at);

    name->text = memcpy(name + 1, text, length);
    name->scope = scope;
    name->number = at;
    if (scope == SCOPE_ITT_DOMAIN)
        name->domain = (struct itt_domain){.enabled = 1, .text = name->text};
    else
        name->string.text = name->text;
    return name;
}

static struct name *_Atomic *bucket_of(uint64_t scope, const char *text, size_t length)
{
    uint64_t hash = mix(length, scope), word;

    for (; length >= sizeof(word); text += sizeof(word), length -= sizeof(word)) {
        memcpy(&word, text, sizeof(word));
        hash = mix(hash, word);
    }
    for (word = 0; length--;)
        word = word << 8 | (unsigned char)text[length];
    return &buckets[mix(mix(hash, word), 0) % BUCKET_COUNT];
}

static struct name *search(struct name *name, uint64_t scope, const char *text, size_t length)
{
    while (name &&
           (name->scope != scope || strncmp(name->text, text, length) != 0 || name->text[length]))
        name = name->next;
    return name;
}

struct name *name_find(uint64_t scope, const char *text, size_t length)
{
    return search(*bucket_of(scope, text, length), scope, text, length);
}

struct name *name_keep(uint64_t scope, const char *text, size_t length)
{
    struct name *_Atomic *bucket = bucket_of(scope, text, length);
    struct name *first = *bucket, *made = NULL, *found;

    while (!(found = search(first, scope, text, length))) {
        if (!made && !(made = make_name(scope, text, length)))
            return scope == SCOPE_ITT_DOMAIN ? &spare_domain : &spare_string;
        made->next = first;
        if (atomic_compare_exchange_strong(bucket, &first, made))
            return made;
    }
    return found;
}

struct name *name_of_number(uint64_t number)
{
    if (!store || !number || number % 8 || number > STORE_SIZE - sizeof(struct name))
        return NULL;
    struct name *name = (struct name *)(store + number);

    return name->text == (const char *)(name + 1) ? name : NULL;
}

struct name *name_of_handle(const void *handle)
{
    return handle == &spare_string ? &spare_string
                                   : name_of_number((uintptr_t)handle - (uintptr_t)store);
}
