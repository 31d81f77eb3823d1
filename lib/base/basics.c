#include "basics.h"

#include <stdarg.h>
#include <sys/prctl.h>

/* Room for a few path buffers. Thousands of connections may each have a thread. */
#define STACK_SIZE (1 << 20)

struct thread_start {
    const char *name;
    void *(*function)(void *);
    void *argument;
};

static void *run_named(void *pointer)
{
    struct thread_start start = *(struct thread_start *)pointer;

    free(pointer);
    prctl(PR_SET_NAME, start.name);
    return start.function(start.argument);
}

int start_thread(const char *name, void *(*function)(void *), void *argument)
{
    struct thread_start *start = NEW(struct thread_start);
    pthread_attr_t attributes;
    pthread_t thread;

    *start = (struct thread_start){name, function, argument};
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int error = pthread_create(&thread, &attributes, run_named, start);

    pthread_attr_destroy(&attributes);
    if (error)
        free(start);
    return -error;
}

char *format_string(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    return must(text);
}
