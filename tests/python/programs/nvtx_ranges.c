/* Uses NVTX as a program would. Its argument names the part to run. */
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#define WITH(...)              \
    (&(nvtxEventAttributes_t){ \
        .version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, __VA_ARGS__})
#define NAMED(text, ...) \
    WITH(.messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = text, __VA_ARGS__)
#define PAYLOAD(type, member, value) \
    nvtxMarkEx(NAMED(#member, .payloadType = NVTX_PAYLOAD_TYPE_##type, .payload.member = value))

static void *end_range(void *id)
{
    assert(nvtxRangePop() < 0);
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    return NULL;
}

static void pairs(void)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    char reused[] = "outer";
    pthread_t thread;

    errno = EDOM;
    assert(nvtxRangePop() < 0);
    assert(nvtxRangePushA(reused) == 0);
    strcpy(reused, "inner");
    assert(nvtxRangePushEx(NAMED(reused)) == 1);
    assert(nvtxDomainRangePushEx(domain, NAMED("apart")) == 0);
    usleep(2000);
    assert(nvtxRangePop() == 1);
    assert(nvtxDomainRangePop(nvtxDomainCreateW(L"solver")) == 0);
    assert(nvtxDomainRangePop(domain) < 0);
    assert(errno == EDOM);

    nvtxRangeId_t first = nvtxRangeStartA("first");
    nvtxRangeId_t second = nvtxDomainRangeStartEx(domain, NAMED("second"));

    pthread_create(&thread, NULL, end_range, &first);
    pthread_join(thread, NULL);
    nvtxRangeEnd(first);
    nvtxRangeEnd(0);
    nvtxRangeEnd(-1);
    nvtxMarkA("mark");
    nvtxDomainRangeEnd(domain, second);
    nvtxRangePushPayload(NULL, NULL, 0);
    nvtxRangePop();
    assert(nvtxRangePopPayload(NULL, NULL, 0) == 0);
    nvtxRangePushA("open at exit");
}

static void labels(void)
{
    static wchar_t wide[6000];
    static char narrow[1000];
    nvtxDomainHandle_t domain = nvtxDomainCreateW(L"d\u00f6main");
    nvtxStringHandle_t handles[] = {nvtxDomainRegisterStringA(domain, "registered \"\n"),
                                    nvtxDomainRegisterStringW(domain, L"registered \u20ac")};

    nvtxNameCategoryA(1, "plain");
    nvtxDomainNameCategoryW(domain, 1, L"wide");
    for (int i = 0; i < 2; i++)
        nvtxDomainMarkEx(domain, WITH(.messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                      .message.registered = handles[i], .category = i + 1));
    nvtxMarkEx(WITH(.messageType = NVTX_MESSAGE_TYPE_UNICODE,
                    .message.unicode = L"a\u00e9\U0001f600\xd800", .category = 1));
    PAYLOAD(UNSIGNED_INT64, ullValue, 1ULL << 63);
    PAYLOAD(INT64, llValue, -5000000000);
    PAYLOAD(DOUBLE, dValue, 0.1);
    PAYLOAD(UNSIGNED_INT32, uiValue, 4000000000);
    PAYLOAD(INT32, iValue, -3);
    PAYLOAD(FLOAT, fValue, 0.5);
    nvtxMarkA(NULL);
    nvtxMarkW(NULL);
    nvtxMarkEx(NULL);
    nvtxRangeEnd(nvtxRangeStartA(memset(narrow, 'n', sizeof(narrow) - 1)));
    nvtxRangePushW(wmemset(wide, L'\u20ac', 5999));
    nvtxRangePop();
}

static void forks(void)
{
    nvtxRangePushA("both");
    pid_t child = fork();

    nvtxMarkA(child ? "parent" : "child");
    nvtxRangePop();
    wait(NULL);
}

/* More than a thread's stack holds, and then more than the process does. */
static void leaks(void)
{
    static nvtxRangeId_t ids[17000];

    nvtxRangePushA("outer");
    for (int i = 1; i < 2100; i++)
        assert(nvtxRangePushA("deep") == i);
    for (int i = 2099; i; i--)
        assert(nvtxRangePop() == i);
    for (int i = 0; i < 17000; i++)
        ids[i] = nvtxRangeStartA("wide");
    for (int i = 0; i < 17000; i++)
        nvtxRangeEnd(ids[i]);
    nvtxRangeEnd(nvtxRangeStartA("afterwards"));
    nvtxRangePop();
}

static void killed(void)
{
    nvtxRangePushA("pushed");
    nvtxDomainRangeStartEx(nvtxDomainCreateA("solver"), NAMED("started"));
    raise(SIGKILL);
}

static _Atomic int signals;

static void on_alarm(int number)
{
    nvtxRangePushA("handler");
    nvtxRangePop();
    signals += number == SIGALRM;
}

static void *churn(void *name)
{
    for (int i = 0; i < 1000; i++) {
        char text[16];

        snprintf(text, sizeof(text), "domain %d", i);
        nvtxDomainHandle_t domain = nvtxDomainCreateA(text);
        nvtxRangeId_t id = nvtxRangeStartA(name);

        nvtxDomainRangePushEx(domain, NAMED(text));
        nvtxRangeEnd(id);
        assert(nvtxDomainRangePop(nvtxDomainCreateA(text)) == 0);
    }
    return NULL;
}

static void crowd(void)
{
    pthread_t threads[4];

    nvtxInitialize(NULL);
    signal(SIGALRM, on_alarm);
    ualarm(200, 200);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, churn, "started");
    pthread_sigmask(SIG_BLOCK, &(sigset_t){{1 << (SIGALRM - 1)}}, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    printf("%d\n", signals);
}

int main(int count, char **arguments)
{
    const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"pairs", pairs},   {"labels", labels}, {"forks", forks},
                 {"killed", killed}, {"leaks", leaks},   {"crowd", crowd}};

    for (size_t i = 0; count == 2 && i < sizeof(parts) / sizeof(*parts); i++)
        if (strcmp(arguments[1], parts[i].name) == 0)
            parts[i].run();
    return 0;
}
