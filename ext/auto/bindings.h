// Which function an intercepted call would have reached without --auto.
#pragma once

#include "intercept.h"
#include "modules.h"

// For a binding with no real function yet: the one that serves this call, whose real function is
// NULL only if no library has it. `caller` is an address in the calling module.
struct ph_binding *ph_resolve(struct ph_binding *binding, const void *caller);

// Whether the dynamic linker must bind this call. If so, jump to `target`.
bool ph_return_to_linker(struct ph_binding *binding, void **target, void ***slot);
