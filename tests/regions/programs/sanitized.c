/* Threads that never synchronise, and are enough to share the library's lanes and blocks. */
#include <dftracer/dftracer.h>

#include <pthread.h>

#define THREADS 80

static void *mark(void *unused)
{
    static const char long_text[1000] = {[0 ... 998] = 'x'};

    DFTRACER_C_FUNCTION_START();
    DFTRACER_C_FUNCTION_UPDATE_STR("short", "text");
    DFTRACER_C_FUNCTION_UPDATE_STR("long", long_text);
    DFTRACER_C_FUNCTION_END();
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, mark, NULL) != 0)
            return 2;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
