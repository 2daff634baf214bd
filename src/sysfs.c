#include "sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool ph_read_line(char *line, size_t size, const char *path_format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    line[0] = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, line, size - 1);
    close(fd);
    if (length < 0)
        return false;
    line[length] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return true;
}

long ph_read_number(long otherwise, const char *directory, const char *file) {
    char line[32];
    return ph_read_line(line, sizeof line, "%s/%s", directory, file) ? strtol(line, NULL, 0)
                                                                     : otherwise;
}

const char *ph_sysfs(void) {
    const char *root = secure_getenv("PERF_SYSFS");
    return root ? root : "/sys";
}

bool ph_sysfs_glob(glob_t *matches, const char *pattern_format, ...) {
    char below[512], pattern[PATH_MAX];
    va_list arguments;
    va_start(arguments, pattern_format);
    vsnprintf(below, sizeof below, pattern_format, arguments);
    va_end(arguments);
    snprintf(pattern, sizeof pattern, "%s/%s", ph_sysfs(), below);
    return glob(pattern, 0, NULL, matches) == 0;
}

bool ph_next_range(const char **list, long *first, long *last) {
    char *end;
    *first = *last = strtol(*list, &end, 10);
    if (end == *list)
        return false;
    if (*end == '-')
        *last = strtol(end + 1, &end, 10);
    *list = end + (*end == ',');
    return true;
}
