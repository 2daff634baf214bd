// Where the log goes: PERF_OUTPUT, else stdout, else stderr.
#ifndef PH_OUTPUT_H
#define PH_OUTPUT_H

#include "session.h"

// Expands PERF_OUTPUT now, before the program can change its directory.
void ph_output_locate(struct ph_session *session);
void ph_output_write(const struct ph_session *session);

#endif
