#include "launchers.h"

#include "lib/base/failure.h"

#define INSIDE(launcher) "for every rank, write `" launcher " dftracer-ctl run -- ...`"
#define IN_SCRIPT "use dftracer-ctl in the job's script"

static const struct {
    const char *name, *cure;
} launchers[] = {
    {"srun", INSIDE("srun") " or `srun --dftracer ...`"},
    {"mpirun", INSIDE("mpirun")},
    {"mpiexec", INSIDE("mpiexec")},
    {"orterun", INSIDE("orterun")},
    {"prterun", INSIDE("prterun")},
    {"flux", INSIDE("flux run")},
    {"jsrun", INSIDE("jsrun")},
    {"lrun", INSIDE("lrun")},
    {"aprun", INSIDE("aprun")},
    {"ibrun", INSIDE("ibrun")},
    {"pbsdsh", INSIDE("pbsdsh --")},
    {"salloc", "write `salloc --dftracer ...`, or " IN_SCRIPT},
    {"sbatch", "write `sbatch --dftracer ...`, or " IN_SCRIPT},
    {"qsub", IN_SCRIPT},
    {"bsub", IN_SCRIPT},
};

void warn_of_launcher(const char *command)
{
    const char *name = basename(command);
    AUTO_FREE char *stem = must(strndup(name, strcspn(name, "."))); /* mpiexec.hydra */

    for (size_t i = 0; i < ARRAY_SIZE(launchers) && !ends_with(name, ".sh"); i++)
        if (equals(stem, launchers[i].name))
            say("warning: this sees only this node, and only the processes that descend from %s "
                "here; %s",
                name, launchers[i].cure);
}
