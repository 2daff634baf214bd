#pragma once

#include <stdbool.h>

extern bool ph_has_static_runtime; // The program has libgomp linked in.

// Called when the library is loaded.
void ph_measure_whole_program(void);
