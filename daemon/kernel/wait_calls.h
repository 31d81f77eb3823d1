/* What is known of every syscall, since a thread may wait in any. */
#pragma once

#include "bpf/waits.h"
#include "lib/base/basics.h"

void wait_calls_fill(struct wait_settings *settings);
enum wait_role wait_role_of(int nr);
/* "fault" for IN_FAULT, "unknown" for a call that is newer than this build, or NULL for none. */
const char *wait_call_name(int nr);
