// The life cycle: phases, the threads that take part in them, and every way that they can end.
#ifndef PH_SESSION_H
#define PH_SESSION_H

#include "paths.h"

// The calling thread's hold on its rows. It sets `busy` and then looks at `thread`; whoever wants
// the rows clears `thread` and then waits for `busy` to clear.
struct ph_owner {
    _Atomic(void *) busy;
    struct ph_thread *_Atomic thread;
    bool displaced; // Another thread has taken its place in the team.
    bool in_team_call;
};
extern _Thread_local struct ph_owner ph_self __attribute__((tls_model("initial-exec")));

// Returns whether the caller now has rows. Only if `starting` does it get new ones, or begin the
// first phase; otherwise this just waits out a snapshot.
bool ph_attach(bool starting);

// Once for the process, before anything else. The program's constructors may come before ours.
void ph_prepare(void);

#endif
