/* The node's stalled calls, for its meters. */
#pragma once

/* Looks at every recording, and counts each call once. */
void stalls_count(void);
