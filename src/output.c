#include "output.h"

#include "log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void ph_output_locate(struct ph_session *session) {
    const char *pattern = secure_getenv("PERF_OUTPUT");
    char *path = session->output;
    size_t used = 0, size = sizeof session->output;
    *path = '\0';
    if (!pattern || !*pattern)
        return;
    if (*pattern != '/' && getcwd(path, size - 1)) {
        used = strlen(path);
        path[used++] = '/';
    }
    for (; *pattern && used < size; pattern++) {
        int field = *pattern == '%' && pattern[1] && strchr("hpr%", pattern[1]) ? *++pattern : 0;
        long number = field == 'p' ? getpid() : session->rank < 0 ? 0 : session->rank;
        if (field == 'h')
            used += (size_t)snprintf(path + used, size - used, "%s", session->host);
        else if (field == 'p' || field == 'r')
            used += (size_t)snprintf(path + used, size - used, "%ld", number);
        else
            used += (size_t)snprintf(path + used, size - used, "%c", *pattern);
    }
    if (used >= size) {
        *path = '\0';
        ph_note(PH_OUTPUT, "PERF_OUTPUT is too long, so the results go to stdout. Shorten it.");
    }
}

// Writes whole lines, at most `limit` bytes at a time. Returns 0 or an errno.
static int write_lines(int fd, const char *text, size_t limit) {
    for (size_t left = strlen(text); left > 0;) {
        const char *newline = left > limit ? memrchr(text, '\n', limit) : NULL;
        ssize_t written = write(fd, text, newline ? (size_t)(newline + 1 - text) : left);
        if (written >= 0) {
            text += written;
            left -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

// One write, so that processes sharing the file do not interleave.
static int append(const char *path, const char *block) {
    // O_NONBLOCK keeps a FIFO without a reader from hanging the job.
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (fd < 0)
        return errno;
    int error = write_lines(fd, block, SIZE_MAX);
    // Network file systems may report a full disk only now.
    return close(fd) != 0 && !error ? errno : error;
}

// Each attempt formats the block anew, so that it holds the note about the attempt before.
static int deliver(const struct ph_session *session, const char *path, int fd) {
    char *block = ph_log_block(session);
    if (!block)
        return ENOMEM;
    // Up to PIPE_BUF bytes reach a pipe in one piece, so ranks interleave only between lines.
    int error = path ? append(path, block) : write_lines(fd, block, PIPE_BUF);
    free(block);
    return error;
}

void ph_output_write(const struct ph_session *session) {
    int error;
    if (*session->output) {
        if (!(error = deliver(session, session->output, -1)))
            return;
        ph_note(PH_OUTPUT,
                "Cannot write PERF_OUTPUT %s (%s), so the results go to stdout. Check the "
                "directory and its free space.",
                session->output, strerror(error));
    }
    if ((error = deliver(session, NULL, STDOUT_FILENO))) {
        ph_note(PH_OUTPUT, "Cannot write to stdout (%s), so the results go to stderr.",
                strerror(error));
        deliver(session, NULL, STDERR_FILENO);
    }
}
