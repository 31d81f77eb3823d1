#include "job_variables.h"

#include "lib/base/basics.h"

#include <ctype.h>

/* The innermost launcher first: torchrun runs under mpiexec, and mpiexec within a Slurm job. */
static const struct {
    const char *name;
    enum job_fact fact;
} table[] = {
    {"RANK=", JOB_RANK},
    {"OMPI_COMM_WORLD_RANK=", JOB_RANK},
    {"MV2_COMM_WORLD_RANK=", JOB_RANK},
    {"PMI_RANK=", JOB_RANK},
    {"PMIX_RANK=", JOB_RANK},
    {"PALS_RANKID=", JOB_RANK},
    {"FLUX_TASK_RANK=", JOB_RANK},
    {"SLURM_PROCID=", JOB_RANK},
    {"SLURM_JOB_ID=", JOB_ID},
    {"PBS_JOBID=", JOB_ID},
    {"FLUX_JOB_ID=", JOB_ID},
    {"LSB_JOBID=", JOB_ID},
};

_Static_assert(ARRAY_SIZE(table) == JOB_VARIABLES, "the kernel programs read every row");

void job_variables_fill(struct job_variable variables[JOB_VARIABLES])
{
    for (size_t i = 0; i < JOB_VARIABLES; i++) {
        variables[i] =
            (struct job_variable){.length = strlen(table[i].name), .fact = table[i].fact};
        memcpy(variables[i].text, table[i].name, variables[i].length);
        memset(variables[i].mask, 0xff, variables[i].length);
    }
}

void job_variables_read(FILE *environment, char facts[JOB_FACTS][JOB_VALUE_MAX])
{
    size_t best[JOB_FACTS] = {JOB_VARIABLES, JOB_VARIABLES}, capacity = 0;
    AUTO_FREE char *variable = NULL;

    while (environment && getdelim(&variable, &capacity, '\0', environment) > 0) {
        for (size_t i = 0; i < JOB_VARIABLES; i++) {
            enum job_fact fact = table[i].fact;

            if (i >= best[fact] || !starts_with(variable, table[i].name))
                continue;
            const char *value = variable + strlen(table[i].name);

            if (fact == JOB_RANK ? isdigit((unsigned char)*value) : *value) {
                best[fact] = i;
                snprintf(facts[fact], JOB_VALUE_MAX, "%s", value);
            }
        }
    }
}
