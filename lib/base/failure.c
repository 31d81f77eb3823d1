#include "failure.h"

#include "text.h"

#include <stdarg.h>

static const struct {
    int error;
    const char *code;
} codes[] = {
    {EINVAL, "usage"},     {EPERM, "denied"}, {EACCES, "denied"}, {ESRCH, "not-found"},
    {ENOENT, "not-found"}, {EBUSY, "busy"},   {EUSERS, "limit"},  {EBADMSG, "protocol"},
};

int fail(struct failure *failure, int error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(failure->text, sizeof(failure->text), format, arguments);
    va_end(arguments);
    failure->error = error ?: EIO;
    return -failure->error;
}

void failure_to_reply(const struct failure *failure, struct dft_message *reply)
{
    const char *code = "failed";

    for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
        if (codes[i].error == failure->error)
            code = codes[i].code;
    dft_message_add(reply, "error", failure->text);
    dft_message_add(reply, "code", code);
}

int failure_from_reply(struct failure *failure, const struct dft_message *reply)
{
    const char *text = dft_message_get(reply, "error");
    int error = EIO;

    if (!text)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
        if (equals(dft_message_get(reply, "code"), codes[i].code))
            error = codes[i].error;
    return fail(failure, error, "%s", text);
}

int report_failure(const struct failure *failure)
{
    say("%s", failure->text);
    return failure->error == EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}

void say(const char *format, ...)
{
    va_list arguments;
    char line[8192];

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    AUTO_FREE char *visible = printable(line);

    fprintf(stderr, "%s: %s\n", program_invocation_short_name, visible);
}
