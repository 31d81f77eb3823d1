#include "warning.h"

#include "protocol/characters.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Neither blocks on a full pipe nor raises SIGPIPE on a closed one. */
static void write_to_stderr(const char *line, size_t length)
{
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};

    if (poll(&output, 1, 0) != 1 || output.revents != POLLOUT)
        return;

    sigset_t pipe_signal, mask, pending;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    sigprocmask(SIG_BLOCK, &pipe_signal, &mask);
    sigpending(&pending);
    if (write(STDERR_FILENO, line, length) < 0 && errno == EPIPE && !sigismember(&pending, SIGPIPE))
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

/* Puts one ? for each unsafe character and each byte that is not UTF-8. Returns the new length. */
static size_t mask_unsafe(char *text)
{
    const unsigned char *in = (const unsigned char *)text, *end = in + strlen(text);
    char *out = text;

    for (size_t size; in < end; in += size ?: 1) {
        size = *in < 0x80 ? 1 : dft_sequence_length(in, end - in);
        if (!size || (size == 1 ? *in < ' ' || *in == 0x7f : dft_is_unsafe(in, size)))
            *out++ = '?';
        else
            out = (char *)memmove(out, in, size) + size;
    }
    return out - text;
}

void dft_warn_once(struct dft_process *process, const char *format, ...)
{
    char line[1024] = "dftracer: ";
    size_t length = strlen(line);
    va_list arguments;

    if (atomic_exchange(&process->warned, 1))
        return;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof(line) - length, format, arguments);
    va_end(arguments);
    length = mask_unsafe(line);
    line[length] = '\n';
    write_to_stderr(line, length + 1);
}
