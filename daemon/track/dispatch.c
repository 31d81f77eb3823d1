#include "dispatch.h"

#include "async.h"
#include "calls.h"
#include "daemon/regions/decode.h"
#include "faults.h"
#include "naming.h"
#include "tallies.h"

/* The bytes after a record's fixed part. Any failed step leaves `left` negative. */
struct trailer {
    const char *at;
    ssize_t left;
};

static struct trailer trailer_of(const void *record, size_t size, size_t fixed_size)
{
    return (struct trailer){(const char *)record + fixed_size, (ssize_t)size - (ssize_t)fixed_size};
}

static void skip(struct trailer *trailer, size_t size, bool ends_in_nul)
{
    if (trailer->left < (ssize_t)size || (size && ends_in_nul && trailer->at[size - 1])) {
        trailer->left = -1;
        return;
    }
    trailer->at += size;
    trailer->left -= size;
}

static void skip_path(struct trailer *trailer, const struct path_bytes *path)
{
    skip(trailer, path->walked, true);
    skip(trailer, path->typed, true);
}

static bool handle_call(struct process *process, const struct call_record *record,
                        struct trailer trailer)
{
    skip_path(&trailer, &record->target[0].path);
    skip_path(&trailer, &record->target[1].path);
    skip(&trailer, record->text_size, true);
    if (trailer.left >= 0 && record->header.kind == RECORD_SUBMISSION)
        async_handle_submission(process, (const struct submission_record *)record);
    else if (trailer.left >= 0)
        calls_handle_call(process, record);
    return trailer.left >= 0;
}

static bool handle_file(struct process *process, const struct file_record *record,
                        struct trailer trailer)
{
    skip_path(&trailer, &record->kernel);
    skip_path(&trailer, &record->opened);
    if (trailer.left >= 0)
        naming_announce(process, record);
    return trailer.left >= 0;
}

static bool handle_identity(struct process *process, const struct identity_record *record,
                            struct trailer trailer)
{
    skip(&trailer, record->cwd.walked, true);
    skip(&trailer, record->executable_size, true);
    skip(&trailer, record->arguments_size, false);
    if (trailer.left < 0)
        return false;
    struct identity identity;

    identity_from_record(&identity, record);
    tallies_harvest(process); /* the last program's calls may name the trace */
    process_identify(process, &identity);
    return true;
}

static bool handle(struct process *process, const void *record, size_t size)
{
    static const size_t fixed_sizes[] = {
        [RECORD_TRANSFER] = sizeof(struct transfer_record),
        [RECORD_CALL] = sizeof(struct call_record),
        [RECORD_FILE] = sizeof(struct file_record),
        [RECORD_IDENTITY] = sizeof(struct identity_record),
        [RECORD_GAP] = sizeof(struct gap_record),
        [RECORD_REGION] = sizeof(struct region_record),
        [RECORD_SUBMISSION] = sizeof(struct submission_record),
        [RECORD_COMPLETION] = sizeof(struct completion_record),
        [RECORD_FAULT] = sizeof(struct fault_record),
        [RECORD_TALLY] = sizeof(struct tally),
    };
    unsigned kind = ((const struct record_header *)record)->kind;

    if (kind >= ARRAY_SIZE(fixed_sizes) || size < fixed_sizes[kind])
        return false;
    struct trailer trailer = trailer_of(record, size, fixed_sizes[kind]);

    switch (kind) {
    case RECORD_TRANSFER:
        calls_handle_transfer(process, record);
        return true;
    case RECORD_COMPLETION:
        async_handle_completion(process, record);
        return true;
    case RECORD_TALLY:
        tallies_handle_record(process, record);
        return true;
    case RECORD_FAULT:
        faults_handle(process, record);
        return true;
    case RECORD_CALL:
    case RECORD_SUBMISSION:
        return handle_call(process, record, trailer);
    case RECORD_FILE:
        return handle_file(process, record, trailer);
    case RECORD_IDENTITY:
        return handle_identity(process, record, trailer);
    case RECORD_GAP:
        process_mark_gap(process, record);
        return true;
    case RECORD_REGION:
        if (((const struct region_record *)record)->size > trailer.left)
            return false;
        regions_handle(process, record);
        return true;
    default:
        return false;
    }
}

void dispatch_record(struct process *process, const void *record, size_t size)
{
    if (!handle(process, record, size))
        process_drop_event(process, now_ns(), now_ns());
    process_flush(process, 0);
}
