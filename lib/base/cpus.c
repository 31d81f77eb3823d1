#include "cpus.h"

bool cpus_read(pid_t tid, struct cpus *cpus)
{
    return tid && sched_getaffinity(tid, sizeof(*cpus), cpus->sets) == 0;
}

bool cpus_have(const struct cpus *cpus, int cpu)
{
    return CPU_ISSET_S(cpu, sizeof(*cpus), cpus->sets);
}

char *cpus_of_thread(pid_t tid)
{
    struct cpus cpus;
    char *text = NULL;
    size_t size;

    if (!cpus_read(tid, &cpus))
        return NULL;
    FILE *list = must(open_memstream(&text, &size));

    for (int cpu = 0, left = CPU_COUNT_S(sizeof(cpus), cpus.sets); left; cpu++) {
        if (!cpus_have(&cpus, cpu))
            continue;
        left--;
        if (!cpu || !cpus_have(&cpus, cpu - 1))
            fprintf(list, "%s%d", ftell(list) ? "," : "", cpu);
        else if (!cpus_have(&cpus, cpu + 1))
            fprintf(list, "-%d", cpu);
    }
    fclose(list);
    return text;
}
