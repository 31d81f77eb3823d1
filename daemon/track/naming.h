/* From what the kernel says of a file to its name, and whether it is data. */
#pragma once

#include "process.h"

enum verdict {
    VERDICT_NO_FILE,
    VERDICT_UNKNOWN, /* its name never reached us */
    VERDICT_FILTERED,
    VERDICT_DATA,
};

void naming_announce(struct process *process, const struct file_record *record);

/* An open file, at a record made at `record_ns`. Gives `file` if it is data, and mutes it if not.
 */
enum verdict naming_by_id(struct process *process, uint64_t id, uint64_t record_ns,
                          struct named_file **file);

/* The same, for an event on it: NULL unless it is data, and counted as lost if it is unknown. */
struct named_file *naming_for_event(struct process *process, uint64_t id, uint64_t start_ns,
                                    uint64_t end_ns);

/* For a file that was announced without the path that it was opened by. */
void naming_set_opened_path(struct process *process, uint64_t id, uint64_t record_ns,
                            const char *path, bool doubtful, bool name_is_lost);

/* After a chdir to `spelt`, which may be NULL; `bytes` is the walk of where it led. */
void naming_enter_folder(struct process *process, const struct target_record *cwd,
                         const char *bytes, const struct file_name *spelt);

/* Any target of a call; `bytes` is its path. */
enum verdict naming_by_target(struct process *process, const struct target_record *target,
                              const char *bytes, uint64_t record_ns, struct file_name *name);

/* A file whose name is lost counts as data, and is marked as kept in doubt. */
enum verdict naming_judge(struct recording *recording, struct file_name *name);
struct named_file *naming_write(struct trace *trace, const struct file_name *name);
