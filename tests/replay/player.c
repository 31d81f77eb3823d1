/*
 * player SHARDS < TAPE: plays the kernel's part to the daemon's own shards, rings and recordings.
 * Each recording's traces go to a folder that is named for its place. Shards run only when the tape
 * says, by a clock that the tape sets, so a tape always gives the same traces. After each turn,
 * a line of JSON says where things stand.
 */
#include "daemon/shards/shard.h"
#include "tape.h"
#include "tests/fuzz/no_kernel.h"

#include <assert.h>
#include <err.h>
#include <linux/bpf.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#define SHARDS_MAX 4
#define PROCESSES_MAX 16
#define RING_SIZE (4 << 20)
#define WALL_OFFSET_NS (1700000000 * NS_PER_SECOND)
#define ALL_LAYERS ((1 << LAYER_COUNT) - 1)

static struct share share = {.memory.limit = UINT64_MAX};
static struct recording *recordings[PLACES];
static uint8_t audience;
static uint64_t time_ns; /* 0 once the tape has ended */

static struct lane {
    struct shard *shard;
    sem_t turn;
    unsigned long consumer, producer;
    _Alignas(8) char ring[RING_SIZE];
} lanes[SHARDS_MAX], *starting;
static __thread struct lane *own_lane;
static sem_t turn_over;

static struct played {
    struct process_entry *entry;
    struct process_entry last;
} processes[PROCESSES_MAX];
static unsigned process_count;

int __real_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    uint64_t ns = LOAD(time_ns);

    if (!ns)
        return __real_clock_gettime(clock, time);
    ns += clock == CLOCK_REALTIME ? WALL_OFFSET_NS : 0;
    *time = (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};
    return 0;
}

/* The one place where a shard may wait. */
int __wrap_epoll_wait(int epoll, struct epoll_event *events, int count, int timeout_ms)
{
    (void)epoll, (void)events, (void)count, (void)timeout_ms;
    own_lane = own_lane ?: starting;
    if (LOAD(time_ns)) {
        sem_post(&turn_over);
        sem_wait(&own_lane->turn);
    }
    return 0;
}

/* The clock and the other shards stand still during a turn, so a wait for them would never end. */
static void refuse_to_shards(const char *call)
{
    if (own_lane)
        errx(1, "a shard has called %s", call);
}

int __real_usleep(useconds_t microseconds);
int __real_sched_yield(void);

int __wrap_usleep(useconds_t microseconds)
{
    refuse_to_shards("usleep");
    return __real_usleep(microseconds);
}

int __wrap_sched_yield(void)
{
    refuse_to_shards("sched_yield");
    return __real_sched_yield();
}

int __wrap_agent_ask(struct agent *agent, const struct dft_message *request, const void *bytes,
                     size_t size, struct dft_message *reply, struct failure *failure)
{
    AUTO_FREE char *path = format_string("%u/%s.pfw", agent->uid, dft_message_get(request, "file"));
    AUTO_FCLOSE FILE *file = fopen(path, "a");

    (void)reply, (void)failure;
    if (!file || fwrite(bytes, 1, size, file) != size)
        err(1, "cannot write %s", path);
    return 0;
}

static void start_shards(void)
{
    files_init(&share.files, share.number);
    sem_init(&turn_over, 0, 0);
    for (unsigned i = 0; i < share.shard_count; i++) {
        struct lane *lane = starting = &lanes[i];

        share.rings[i] =
            (struct ring){eventfd(0, 0), RING_SIZE, &lane->consumer, &lane->producer, lane->ring};
        sem_init(&lane->turn, 0, 0);
        lane->shard = must(shard_start(&share, i));
        sem_wait(&turn_over);
    }
}

static void begin_recording(unsigned place, const struct dft_message *settings)
{
    struct recording *recording = recording_new(place + 1, settings, ALL_LAYERS, 0);
    AUTO_FREE char *folder = format_string("%u", place);
    struct agent agent = {.socket = -1, .uid = place};

    strcpy(recording->style.host, "node1");
    recording->style.clock_synced = -1;
    if (mkdir(folder, 0755) || output_open(&recording->outbox, &agent, false, &recording->output))
        err(1, "cannot begin a recording at place %u", place);
    recording_publish(recordings[place] = recording);
    audience |= 1 << place;
}

/* It was recorded in one place, which each of today's recordings gets a copy of. */
static void begin_process(const struct process_entry *last, unsigned shard)
{
    struct process_entry entry = *last;

    if (!last->fate || __builtin_popcount(last->present) != 1)
        errx(1, "process %u had not ended in one recording", last->serial);
    foreach_place (place, audience) {
        entry.places[place] = last->places[__builtin_ctz(last->present)];
        entry.places[place].recording = recordings[place]->serial;
    }
    entry.present = entry.admitted = audience;
    entry.shard = shard;
    entry.fate = entry.lost = 0;
    assert(process_count < PROCESSES_MAX && shard < share.shard_count);
    processes[process_count++] = (struct played){no_kernel_capture(&entry), *last};
}

static struct played *played(uint32_t serial)
{
    for (unsigned i = 0; i < process_count; i++)
        if (processes[i].last.serial == serial)
            return &processes[i];
    errx(1, "process %u has not begun", serial);
}

static void end_process(struct played *process)
{
    process->entry->lost = process->last.lost;
    process->entry->fate = process->last.fate;
}

static void readdress(struct record_header *header)
{
    header->audience = header->audience ? audience : 0;
}

static void submit(struct record_header *record, uint32_t size)
{
    struct lane *lane = &lanes[played(record->process)->entry->shard];
    char *at = lane->ring + lane->producer;

    readdress(record);
    lane->producer += (BPF_RINGBUF_HDR_SZ + size + 7) & ~7ul;
    assert(lane->producer <= RING_SIZE);
    memcpy(at, &size, sizeof(size));
    memcpy(at + BPF_RINGBUF_HDR_SZ, record, size);
}

static void put_in_table(struct tally *tally)
{
    readdress(&tally->header);
    *(struct tally *)must(no_kernel_tally(tally->place)) = *tally;
}

static void give_turn(unsigned shard)
{
    const char *comma = "";

    sem_post(&lanes[shard].turn);
    sem_wait(&turn_over);
    files_collect(&share.files, share_progress(&share, NO_SHARD));
    printf("{\"memory\":%lu,\"reached_ns\":%lu,\"unread\":%zu,\"unfinished\":[", share.memory.used,
           share.progress[shard].reached_ns, ring_backlog(&share.rings[shard]));
    for (unsigned i = 0; i < process_count; i++) {
        if (kernel_process(processes[i].last.serial)) {
            printf("%s%u", comma, processes[i].last.serial);
            comma = ",";
        }
    }
    puts("]}");
}

static void play(const struct item *item, void *bytes)
{
    switch (item->kind) {
    case ITEM_RECORD:
        submit(bytes, item->size);
        break;
    case ITEM_TALLY:
        put_in_table(bytes);
        break;
    case ITEM_PROCESS:
        begin_process(bytes, item->detail);
        break;
    case ITEM_CLOCK:
        STORE(time_ns, *(uint64_t *)bytes);
        if (!starting)
            start_shards();
        break;
    case ITEM_RECORDING:
        begin_recording(item->detail, &(struct dft_message){bytes, item->size, 0});
        break;
    case ITEM_ALLOWANCE:
        share.memory.limit = *(uint64_t *)bytes;
        break;
    case ITEM_EXIT:
        end_process(played(item->process));
        break;
    case ITEM_TURN:
        give_turn(item->detail);
        break;
    default:
        errx(1, "the tape has an item of kind %u", item->kind);
    }
}

static void finish(void)
{
    for (unsigned i = 0; i < process_count; i++)
        if (kernel_process(processes[i].last.serial))
            errx(1, "the daemon has not finished with process %u", processes[i].last.serial);
    STORE(time_ns, 0);
    for (unsigned i = 0; i < share.shard_count; i++) {
        sem_post(&lanes[i].turn);
        shard_stop(lanes[i].shard);
    }
    files_destroy(&share.files);
    if (share.memory.used || share.waiting_requests)
        errx(1, "the owner is still charged for %lu bytes and %lu requests", share.memory.used,
             share.waiting_requests);
    foreach_place (place, audience) {
        recording_set_output(recordings[place], NULL);
        outbox_close(&recordings[place]->outbox, UINT64_MAX);
    }
}

int main(int argc, char **argv)
{
    share.shard_count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (!share.shard_count || share.shard_count > SHARDS_MAX)
        errx(2, "usage: player SHARDS < TAPE");
    for (struct item item; fread(&item, sizeof(item), 1, stdin);) {
        AUTO_FREE void *bytes = must(malloc(item.size));

        if (fread(bytes, 1, item.size, stdin) != item.size)
            errx(1, "the tape ends within an item");
        play(&item, bytes);
    }
    finish();
    return 0;
}
