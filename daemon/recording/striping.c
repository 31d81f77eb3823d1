#include "striping.h"

#include "daemon/capture/target.h"
#include "daemon/output/layouts.h"

#define PATIENCE_NS (5 * NS_PER_SECOND)
#define QUESTIONS_MAX 1024 /* of one process, at one time */

struct layout_question {
    struct layout_question *prev, *next;
    const struct layout *layout;
    uint64_t file_hash, event_ns, asked_ns;
};

void striping_ask(struct striping *striping, struct recording *recording, struct trace *trace,
                  const struct event *event, struct named_file *named, uint32_t pid)
{
    const struct file *file = event->target->file;

    named->layout_asked = true;
    if (!recording->layouts)
        return;
    const struct layout *layout =
        striping->count == QUESTIONS_MAX
            ? NULL
            : layouts_ask(recording->layouts, file_name_in(file, recording->serial)->kernel_path,
                          file->striped_inode, pid);

    const char *answer = layout ? layout_answer(layout) : "\"error\":\"too many files\"";

    if (answer) {
        trace_write_layout(trace, named->hash, answer);
        return;
    }
    struct layout_question *question = NEW(struct layout_question);

    *question = (struct layout_question){.layout = layout,
                                         .file_hash = named->hash,
                                         .event_ns = event->start_ns,
                                         .asked_ns = now_ns()};
    DL_APPEND(striping->questions, question);
    striping->count++;
}

void striping_write(struct striping *striping, struct trace *trace, bool is_last)
{
    struct layout_question *question, *following;

    DL_FOREACH_SAFE (striping->questions, question, following) {
        const char *answer = layout_answer(question->layout);

        if (!answer && !is_last)
            continue;
        trace_write_layout(trace, question->file_hash, answer ?: "\"error\":\"no answer\"");
        DL_DELETE(striping->questions, question);
        striping->count--;
        free(question);
    }
}

bool striping_is_awaited(const struct striping *striping, const struct recording *recording,
                         uint64_t until_ns)
{
    const struct layout_question *question;

    DL_FOREACH (striping->questions, question)
        if (question->event_ns <= until_ns && !layout_answer(question->layout) &&
            now_ns() - question->asked_ns < PATIENCE_NS && !layouts_are_stuck(recording->layouts))
            return true;
    return false;
}
