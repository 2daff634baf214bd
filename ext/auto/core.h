// The copy of the library that --auto records into: the program's own, or else the one built in.
#pragma once

#include "extension.h"

#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))
// A preloaded library may use the fastest kind of thread-local storage.
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))

// Use these only after ph_auto_recording has been true once.
extern const struct ph_extension *ph_core;
extern int ph_measuring_id; // the section for the cost of starting and stopping regions

// False once the log is written, in the library's own team calls, and where no copy can be used.
bool ph_auto_recording(void);

void ph_auto_message(const char *code, const char *text);

// FNV-1a. Pass PH_HASH_SEED, or the result so far.
#define PH_HASH_SEED 2166136261U
static inline uint32_t ph_hash(uint32_t hash, const void *data, size_t size) {
    for (const uint8_t *byte = data; size > 0; size--)
        hash = (hash ^ *byte++) * 16777619U;
    return hash;
}
