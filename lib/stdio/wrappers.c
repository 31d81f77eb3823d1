/* libdftracer_stdio.so: times each call in functions.h, and fires the probe when it returns. */
#include "lib/emit.h"
#include "lib/preloaded.h"
#include "lib/session.h"

#include <dftracer/constants.h>

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FAILED_OPEN (-1) /* the daemon knows the file from the syscall */
#define NO_FILE (-2)
#define IS_FILE_STREAM 0x2000 /* glibc's _IO_IS_FILEBUF */

struct call {
    struct dft_event event;
    struct dftracer_tags *tags;
    FILE *stream;
    int fd;
};

/* libc's own function. The linker gathers these into one array. */
struct original {
    const char *symbol;
    void *_Atomic address;
};

extern struct original __start_originals[] __attribute__((visibility("hidden")));
extern struct original __stop_originals[] __attribute__((visibility("hidden")));

static void *find(struct original *original)
{
    if (!original->address) {
        int saved_errno = errno;

        original->address = dlsym(RTLD_NEXT, original->symbol);
        errno = saved_errno;
    }
    return original->address;
}

/* Also called by the wrappers: other libraries' constructors run before a preloaded one's. */
__attribute__((constructor)) static void load(void)
{
    static atomic_bool loaded;

    if (atomic_load_explicit(&loaded, memory_order_relaxed) || atomic_exchange(&loaded, true))
        return;
    int saved_errno = errno;

    /* Now: later, dlsym would free the program's dlerror string, or wait for a dlopen that waits
     * for us. */
    for (struct original *original = __start_originals; original < __stop_originals; original++)
        find(original);
    dlerror();
    dft_session_load(DFT_OWN_PROBE_WITHOUT_RING, 0);
    /* These fail and give no event, but tell the daemon which files the inherited streams are. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && dft_recording(); fd++)
        syscall(SYS_faccessat, fd, "", F_OK);
    errno = saved_errno;
}

/* Not fileno, which sets errno. A stream in memory may hold any number. */
static int descriptor_of(const FILE *stream)
{
    return stream && (stream->_flags & IS_FILE_STREAM) && stream->_fileno >= 0 ? stream->_fileno
                                                                               : NO_FILE;
}

static struct call begin(const char *name, FILE *stream)
{
    struct call call = {.event = {.kind = DFTRACER_PROBE_STDIO, .name = name},
                        .stream = stream,
                        .fd = descriptor_of(stream)};

    load();
    if (dft_recording() && (!stream || call.fd != NO_FILE))
        call.event.start_ns = dft_now_ns();
    return call;
}

static bool has_ended(struct call *call)
{
    return call->event.start_ns && (call->event.end_ns = dft_now_ns());
}

static void fire(struct call *call, const char *symbol)
{
    if (strcmp(symbol, call->event.name) != 0)
        call->tags = dft_tag_string(call->tags, "symbol", symbol, MT_KEY);
    call->event.tags = call->tags;
    call->event.level = call->fd + 1;
    if (call->fd != NO_FILE)
        dft_emit(&call->event);
    dft_tags_free(call->tags);
}

static void add(struct call *call, const char *key, int64_t value)
{
    call->tags = dft_tag_int(call->tags, key, value, MT_VALUE);
}

static void result(struct call *call, int64_t ret, bool failed)
{
    add(call, "ret", ret);
    if (failed)
        add(call, "errno", errno);
}

/* A transfer that falls short may only have reached the end of the file. */
static bool has_error(const struct call *call)
{
    return call->stream && ferror_unlocked(call->stream);
}

static void status(struct call *call, int64_t ret)
{
    result(call, ret, ret < 0);
}

static void opened(struct call *call, FILE *stream, const char *mode)
{
    /* libc refuses a bad mode without a syscall, and then there is no file to name. */
    bool tried = *mode && strchr("rwa", *mode) && errno != ENOMEM;

    call->fd = stream ? descriptor_of(stream) : tried ? FAILED_OPEN : NO_FILE;
    status(call, stream ? call->fd : -1);
    call->tags = dft_tag_string(call->tags, "mode", mode, MT_KEY);
}

static void adopted(struct call *call, FILE *stream, int fd, const char *mode)
{
    opened(call, stream, mode);
    call->fd = fd >= 0 ? fd : NO_FILE;
}

static void closed(struct call *call, int ret)
{
    call->event.flags = DFTRACER_PROBE_CLOSED;
    status(call, ret);
}

static void items(struct call *call, size_t ret, size_t size, size_t count)
{
    result(call, ret, size && ret < count && has_error(call));
    add(call, "size", size);
    add(call, "count", count);
    add(call, "bytes", ret * size);
}

static void moved(struct call *call, int64_t ret, int64_t bytes)
{
    result(call, ret, ret < 0 && has_error(call));
    add(call, "bytes", ret < 0 ? 0 : bytes);
}

static void character(struct call *call, int ret)
{
    moved(call, ret == EOF ? EOF : 1, 1);
}

static void line(struct call *call, const char *text, int num)
{
    int64_t length = text ? strlen(text) : 0;

    moved(call, text ? length : EOF, length);
    add(call, "num", num);
    add(call, "ret_len", length);
}

static void string(struct call *call, int ret, const char *text, int newlines)
{
    size_t length = strlen(text);

    moved(call, ret, length + newlines);
    add(call, "str_len", length);
}

static void scanned(struct call *call, int ret)
{
    result(call, ret, ret < 0 && has_error(call));
}

static void sought(struct call *call, int ret, int64_t offset, int whence)
{
    status(call, ret);
    add(call, "offset", offset);
    add(call, "whence", whence);
}

static void buffered(struct call *call, int ret, int mode, size_t size)
{
    result(call, ret, false);
    add(call, "mode", mode);
    add(call, "size", size);
}

/* The label keeps clear of <stdio.h>, which makes some of these names inline or redirects them. */
#define WRAPPER(symbol, type, parameters)                                                  \
    __attribute__((visibility("default"))) type wrap_##symbol parameters __asm__(#symbol); \
    type wrap_##symbol parameters

#define FIND_NEXT(symbol)                                                           \
    static struct original original                                                 \
        __attribute__((section("originals"), used, aligned(16))) = {#symbol, NULL}; \
    __typeof__(&wrap_##symbol) next = find(&original)

#define FINISH(symbol, describe) \
    if (has_ended(&call)) {      \
        describe;                \
        fire(&call, #symbol);    \
    }

#define ROW(name, symbol, type, parameters, arguments, stream, describe) \
    WRAPPER(symbol, type, parameters)                                    \
    {                                                                    \
        FIND_NEXT(symbol);                                               \
        struct call call = begin(#name, stream);                         \
        type ret = next arguments;                                       \
        FINISH(symbol, describe)                                         \
        return ret;                                                      \
    }

#define VARIADIC_ROW(name, symbol, list_symbol, parameters, arguments, stream, describe) \
    WRAPPER(symbol, int, parameters)                                                     \
    {                                                                                    \
        FIND_NEXT(list_symbol);                                                          \
        struct call call = begin(#name, stream);                                         \
        va_list list;                                                                    \
        va_start(list, format);                                                          \
        int ret = next arguments;                                                        \
        va_end(list);                                                                    \
        FINISH(symbol, describe)                                                         \
        return ret;                                                                      \
    }

#define VOID_ROW(name, symbol, parameters, arguments, stream) \
    WRAPPER(symbol, void, parameters)                         \
    {                                                         \
        FIND_NEXT(symbol);                                    \
        struct call call = begin(#name, stream);              \
        next arguments;                                       \
        FINISH(symbol, status(&call, 0))                      \
    }

#include "functions.h"
