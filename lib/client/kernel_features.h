/* What tracing needs of the kernel, for `dftracer-ctl doctor` and `dftracerd check`. */
#pragma once

#include "lib/base/failure.h"

enum feature {
    FEATURE_BPF,
    FEATURE_BTF,
    FEATURE_NO_LOCKDOWN,
    FEATURE_RINGS,
    FEATURE_PORTABLE,
    FEATURE_MODERN,
    FEATURE_HOOKS,
    FEATURE_UNSKIPPED,
    FEATURE_UPROBES,
    FEATURE_IO_URING,
    FEATURE_FAULTS,
    FEATURE_WAITS,
    FEATURE_STACKS,
    FEATURE_STORAGE_BYTES,
    FEATURE_CGROUPS,
    FEATURE_COUNT,
};

enum grade { GRADE_OK, GRADE_NOTE, GRADE_FAILED };

/* One finding on stdout. `cure` may be NULL. */
void print_finding(enum grade grade, const char *name, const char *detail, const char *cure);

/* Really uses a feature. Returns 0, or a negative errno with the failure filled in. */
typedef int feature_trial(struct failure *failure);

/*
 * Looks for each feature as any user can, then runs its trial if `trials` has one, and prints the
 * finding. Returns whether I/O can be traced.
 */
bool features_report(feature_trial *const trials[FEATURE_COUNT]);

/* Whether this process could load the programs. */
bool has_tracing_privilege(void);
/* The capabilities that the service needs and this process lacks, by name; "" if none. */
char *missing_capabilities(void);
