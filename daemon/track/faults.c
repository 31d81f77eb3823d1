#include "faults.h"

#include "naming.h"

void faults_handle(struct process *process, const struct fault_record *record)
{
    struct named_file *file =
        naming_for_event(process, record->file_id, record->start_ns, record->end_ns);

    if (!file || !process_admits(process, process->trace, record->start_ns, record->end_ns))
        return;
    struct trace *trace = process->trace;
    char *out = stpcpy(trace_begin(trace, 0), record->major ? "major" : "minor");

    out = trace_begin_args(trace, PUT(out, "_fault\",\"cat\":\"MMAP"), record->tid);
    out = put_signed(PUT(put_hash_arg(out, "fhash", file->hash), ",\"ret\":0,\"offset\":"),
                     record->offset);
    trace_end(trace, put_file_doubt(out, file), record->start_ns, record->end_ns);
    process_count(process, trace, file,
                  &(struct activity){
                      .events = 1, .faults = 1, .fault_ns = record->end_ns - record->start_ns});
    trace->wanted = true;
}
