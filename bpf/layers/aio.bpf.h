/* Linux AIO has no tracepoints, so requests are read in io_submit and results in io_getevents. */
#pragma once

#include "async.bpf.h"

#define AIO_BATCH 64
#define AIO_BATCHES 64 /* requests past these, in one call, are counted as lost */

/* struct iocb and struct io_event, as programs pass them. */
struct user_iocb {
    __u64 data;
    __u32 key, rw_flags;
    __u16 opcode, priority;
    __u32 fd;
    __u64 buffer, size, offset;
};

struct user_io_event {
    __u64 data, iocb;
    __s64 result, unused;
};

enum aio_step { AIO_WITHDRAW, AIO_REAP };

/* Whether the iocb at this place in the list is a request on a file that is wanted. */
VERIFIED_ONCE int load_iocb(__u32 slot, __u64 place)
{
    struct subject subject;
    struct user_iocb iocb;

    if (!subject_at(&subject, slot))
        return false;
    struct thread_entry *thread = subject.thread;
    struct async_request *request = &thread->request;

    *request = (struct async_request){.tag.via = VIA_AIO};
    /* The kernel may still fault its page in. */
    if (bpf_probe_read_user(&request->tag.token, sizeof(__u64), (void *)place) ||
        bpf_probe_read_user(&iocb, sizeof(iocb), (void *)request->tag.token)) {
        count_loss(&subject, 1, bpf_ktime_get_ns());
        return false;
    }
    const volatile struct operation_spec *operation = operation_of(VIA_AIO, iocb.opcode);

    if (!operation)
        return false;
    request->tag.opcode = iocb.opcode;
    request->tag.user_data = iocb.data;
    request->fields[FIELD_FD] = iocb.fd;
    request->fields[FIELD_OFF] = iocb.offset;
    request->fields[FIELD_ADDR] = iocb.buffer;
    request->fields[FIELD_LEN] = iocb.size;
    request->fields[FIELD_FLAGS] = iocb.rw_flags;
    load_request(thread, operation);
    thread->call.target[0].file = current_file(iocb.fd);
    return thread->call.target[0].file != 0;
}

/* `place` holds an io_event, or else the address of an iocb that io_submit did not take. */
VERIFIED_ONCE int complete_iocb(__u32 serial, __u64 place, __u32 step, __s64 refusal)
{
    struct process_entry *process = process_at(serial);
    struct user_io_event event = {.result = refusal};
    __u64 flags = 0;

    if (step == AIO_REAP ? bpf_probe_read_user(&event, sizeof(event), (void *)place)
                         : bpf_probe_read_user(&event.iocb, sizeof(__u64), (void *)place) ||
                               bpf_probe_read_user(&event.data, sizeof(__u64), (void *)event.iocb))
        return 0;
    struct completion_record *record = process ? begin_completion(process, &flags) : NULL;

    if (!record)
        return 0;
    record->tag.via = VIA_AIO;
    record->tag.token = event.iocb;
    record->tag.user_data = event.data;
    record->ret = event.result;
    record->withdrawn = step == AIO_WITHDRAW && !refusal;
    bpf_ringbuf_submit(record, flags);
    return 0;
}

VERIFIED_ONCE int submit_iocbs(__u32 slot, __u64 list, __u64 count)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return 0;
    struct thread_entry *thread = subject.thread;

    for (__u64 i = 0; i < AIO_BATCH && i < count; i++) {
        if (!load_iocb(slot, list + i * sizeof(__u64)))
            continue;
        identify_file(slot, 0, thread->call.args[1], LOOKUP_KNOWN);
        if (!is_wanted(&subject, thread->call.target[0].file_id))
            continue;
        describe_request(slot);
        submit_request(slot, thread->call.target[0].file_id == UNANNOUNCED ? OUTCOME_LOST
                                                                           : OUTCOME_RECORD);
    }
    return 0;
}

VERIFIED_ONCE int complete_iocbs(__u32 serial, __u64 list, __u64 count, __u32 step)
{
    __u64 stride = step == AIO_REAP ? sizeof(struct user_io_event) : sizeof(__u64);

    for (__u64 i = 0; i < AIO_BATCH && i < count; i++)
        complete_iocb(serial, list + i * stride, step, 0);
    return 0;
}

/* At entry: by exit another thread may have reaped a request and reused its iocb. */
static __always_inline void begin_io_submit(struct subject *subject, __s64 count, __u64 list)
{
    if (count > AIO_BATCH * AIO_BATCHES)
        count_loss(subject, count - AIO_BATCH * AIO_BATCHES, bpf_ktime_get_ns());
    for (__s64 first = 0; first < AIO_BATCH * AIO_BATCHES && first < count; first += AIO_BATCH)
        submit_iocbs(subject->slot, list + first * sizeof(__u64), count - first);
}

VERIFIED_ONCE int complete_all_iocbs(__u32 serial, __u64 list, __s64 count, __u32 step)
{
    __u64 stride = step == AIO_REAP ? sizeof(struct user_io_event) : sizeof(__u64);

    for (__s64 first = 0; first < AIO_BATCH * AIO_BATCHES && first < count; first += AIO_BATCH)
        complete_iocbs(serial, list + first * stride, count - first, step);
    return 0;
}

/* io_submit takes the first `ret` requests, or fails the first. */
static __always_inline void finish_io_submit(__u32 serial, __s64 count, __u64 list, __s64 ret)
{
    if (ret < 0 && count > 0) {
        complete_iocb(serial, list, AIO_WITHDRAW, ret);
        ret = 1;
    }
    complete_all_iocbs(serial, list + ret * sizeof(__u64), count - ret, AIO_WITHDRAW);
}
