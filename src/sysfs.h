// Small text files of /sys and /proc.
#ifndef PH_SYSFS_H
#define PH_SYSFS_H

#include "bounds.h"

#include <glob.h>
#include <stdbool.h>
#include <stddef.h>

#define PH_PMUS "bus/event_source/devices"

// The first line of a file, cut to the buffer.
bool ph_read_line(char *line, size_t size, const char *path_format, ...) PH_PRINTF(3);
long ph_read_number(long otherwise, const char *directory, const char *file);

// "/sys", or the tree that PERF_SYSFS names.
const char *ph_sysfs(void);

// Matches below ph_sysfs(). On success the caller owes a globfree.
bool ph_sysfs_glob(glob_t *matches, const char *pattern_format, ...) PH_PRINTF(2);

// Steps through a list such as "0-7,32-35,59".
bool ph_next_range(const char **list, long *first, long *last);

#endif
