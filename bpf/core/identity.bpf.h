/* Telling the daemon who a process is. It is read here because the process may not last. */
#pragma once

#include "scratch.bpf.h"

#define SCAN_BATCH 64
#define SCAN_BATCHES 64
#define SCAN_PIECE 4096

/* Looks at the next string of the environment. Returns whether more follow. */
VERIFIED_ONCE int scan_variable(__u32 owner)
{
    struct scratch *scratch = scratch_of(owner);

    if (!scratch)
        return false;
    struct environment_scan *scan = &scratch->scan;
    __u64 *text = (__u64 *)(scratch->bytes + SCAN_PIECE), at = scan->at;
    long size = bpf_probe_read_user_str(text, SCAN_PIECE, (void *)at);
    bool begins = !scan->within_string;

    if (size <= 0)
        return false;
    scan->within_string = size == SCAN_PIECE;
    scan->at += size - scan->within_string;
    for (__u32 i = 0; begins && i < JOB_VARIABLES; i++) {
        const volatile struct job_variable *variable = &settings.job_variables[i];
        __u32 fact = variable->fact % JOB_FACTS;

        if (((text[0] & variable->mask[0]) ^ variable->text[0]) |
            ((text[1] & variable->mask[1]) ^ variable->text[1]) |
            ((text[2] & variable->mask[2]) ^ variable->text[2]))
            continue;
        __u8 first = ((char *)text)[variable->length % 32];

        if (i < scan->source[fact] && (fact == JOB_RANK ? (__u8)(first - '0') < 10 : first)) {
            scan->source[fact] = i;
            bpf_probe_read_user_str(scratch->identity.job[fact], JOB_VALUE_MAX,
                                    (void *)(at + variable->length));
        }
        break;
    }
    return scan->at < scan->end;
}

VERIFIED_ONCE int scan_batch(__u32 owner)
{
    for (int i = 0; i < SCAN_BATCH; i++)
        if (!scan_variable(owner))
            return false;
    return true;
}

/* Only the rank and the job's id leave the kernel: an environment holds secrets. */
VERIFIED_ONCE int find_job(__u32 owner)
{
    struct mm_struct *mm = READ(task_struct, current_task(), mm);
    struct scratch *scratch = scratch_of(owner);

    if (!scratch)
        return 0;
    scratch->scan = (struct environment_scan){
        .at = READ(mm_struct, mm, env_start),
        .end = READ(mm_struct, mm, env_end),
        .source = {JOB_VARIABLES, JOB_VARIABLES},
    };
    for (int batch = 0; batch < SCAN_BATCHES && scan_batch(owner); batch++)
        ;
    return 0;
}

VERIFIED_ONCE int announce_process(__u32 serial, __u32 owner)
{
    struct process_entry *process = process_at(serial);
    struct scratch *scratch = scratch_of(owner);

    if (!process || !scratch)
        return 0;
    struct fs_struct *fs = READ(task_struct, current_task(), fs);
    struct mm_struct *mm = READ(task_struct, current_task(), mm);
    struct dentry *executable = READ(file, READ(mm_struct, mm, exe_file), f_path.dentry);
    struct identity_record *record = &scratch->identity;
    __u64 arguments = READ(mm_struct, mm, arg_start);
    __u64 size = READ(mm_struct, mm, arg_end) - arguments;

    __u32 audience = unpaused(process, AUDIENCE_OF_FLAGS(process->unannounced.any));

    *record = (struct identity_record){
        .header = {.process = serial, .audience = audience, .kind = RECORD_IDENTITY}};
    __builtin_memcpy(record->comm, process->comm, sizeof(record->comm));
    scratch->size = sizeof(*record);
    find_job(owner);
    append_walk(scratch, owner, (__u64)READ(fs_struct, fs, pwd.dentry),
                (__u64)READ(fs_struct, fs, pwd.mnt), &record->cwd);
    record->executable_size =
        append_kernel_string(scratch, READ(dentry, executable, d_name.name), COMPONENT_MAX);
    if (size > TYPED_PATH_MAX - 1)
        size = TYPED_PATH_MAX - 1;
    opaque(size);
    size &= TYPED_PATH_MAX - 1;
    if (bpf_probe_read_user(scratch_end(scratch), size, (void *)arguments) == 0)
        record->arguments_size = appended(scratch, size);
    if (submit_scratch(process, scratch, PRIORITY_IDENTITY))
        for (__u32 place = 0; place < PLACES; place++)
            process->unannounced.at[place] &= ~record->header.audience >> place;
    return 0;
}

static __always_inline void announce_if_new(struct process_entry *process, __u32 owner)
{
    if (process->unannounced.any & ~process->paused.any)
        announce_process(process->serial, owner);
}
