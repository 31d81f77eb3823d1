#include "handles.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define BUCKETS 16384
/* Of a bucket. The oldest goes, so handles that were closed unseen cannot pile up. */
#define CHAIN_MAX 32

static struct handle *buckets[BUCKETS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* The reference that this thread dropped last. Its next call mostly wants it again, with no lock.
 */
static THREAD_LOCAL struct handle *spare;
static THREAD_LOCAL bool is_watched;
static pthread_key_t thread_end;
static bool has_key;

static void release(struct handle *handle)
{
    if (handle && !--handle->references)
        free(handle);
}

static void release_spare(void *unused)
{
    (void)unused;
    release(spare);
    spare = NULL;
    is_watched = false;
}

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void prepare(void)
{
    has_key = !pthread_key_create(&thread_end, release_spare);
    pthread_atfork(lock, unlock, unlock);
}

/* HDF5's ids count up, so those that are open together share few pages of the table. */
static struct handle **bucket_of(word value)
{
    return &buckets[(value + (value >> 14) + (value >> 56) * 2048) % BUCKETS];
}

static struct handle **link_to(const void *owner, word value)
{
    struct handle **link = bucket_of(value);

    while (*link && ((*link)->owner != owner || (*link)->value != value))
        link = &(*link)->next;
    return link;
}

void handle_drop(void *handle)
{
    if (!handle)
        return;
    release(spare);
    spare = handle;
    if (!is_watched && has_key)
        is_watched = !pthread_setspecific(thread_end, &spare);
}

static void unlink_at(struct handle **link)
{
    struct handle *handle = *link;

    if (!handle)
        return;
    *link = handle->next;
    atomic_store_explicit(&handle->is_removed, true, memory_order_release);
    release(handle);
}

void handle_enter(struct handle *handle, const void *owner, word value)
{
    struct handle **link = bucket_of(value);

    lock();
    unlink_at(link_to(owner, value));
    *handle = (struct handle){*link, owner, value, 2, false};
    *link = handle;
    for (int depth = 0; *link && depth < CHAIN_MAX; depth++)
        link = &(*link)->next;
    unlink_at(link);
    unlock();
}

void *handle_find(const void *owner, word value)
{
    struct handle *handle = spare;

    if (handle && handle->value == value && handle->owner == owner && !handle->is_removed) {
        spare = NULL;
        return handle;
    }
    lock();
    handle = *link_to(owner, value);
    if (handle)
        handle->references++;
    unlock();
    return handle;
}

bool handle_remove(const void *owner, word value, const void *only)
{
    lock();
    struct handle **link = link_to(owner, value);
    bool goes = *link && (!only || *link == only);

    if (goes)
        unlink_at(link);
    unlock();
    return goes;
}

void handles_remove_all(const void *owner)
{
    lock();
    for (size_t i = 0; i < BUCKETS; i++)
        for (struct handle **link = &buckets[i]; *link;)
            if ((*link)->owner == owner)
                unlink_at(link);
            else
                link = &(*link)->next;
    unlock();
}
