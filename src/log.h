// Log format 1: see docs/log-format.md.
#ifndef PH_LOG_H
#define PH_LOG_H

#include "session.h"

// One block for the session's retired threads, which the caller frees. NULL if memory ran out.
char *ph_log_block(const struct ph_session *session);

#endif
