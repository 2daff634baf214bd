// Where the log goes: PERF_OUTPUT, else stdout, else stderr. A signal handler may write it.
#include "session.h"

#include <poll.h>

enum { DYING_TIMEOUT_MS = 2000 };
_Atomic long ph_own_bytes_written;

// Expands PERF_OUTPUT now, before the program can change its directory.
void ph_output_locate(void) {
    const char *pattern = secure_getenv("PERF_OUTPUT");
    bool named = pattern && *pattern;
    struct ph_text path = {0};
    if (!(named && *pattern == '/') && getcwd(ph_phase.output, sizeof ph_phase.output))
        ph_append(&path, "%s/", ph_phase.output);
    for (pattern = named ? pattern : "perf_helper"; *pattern; pattern++) {
        int field = *pattern == '%' && pattern[1] && strchr("hpr%", pattern[1]) ? *++pattern : 0;
        if (field == 'h')
            ph_append(&path, "%s", ph_phase.host);
        else if (field == 'p')
            ph_append(&path, "%d", ph_phase.pid);
        else if (field == 'r')
            ph_append(&path, "%ld", MAX(ph_phase.launch.rank, 0));
        else
            ph_append_byte(&path, *pattern);
        // A folder for each host, say, cannot be made before the job has its hosts.
        if (field && field != '%' && pattern[1] == '/' && path.data)
            mkdir(path.data, 0777);
    }
    size_t length = path.length;
    ph_append(&path, ".%016lx.snapshot", ph_phase.process);
    *ph_phase.output = *ph_phase.snapshot = '\0';
    if (!path.failed && path.length < sizeof ph_phase.snapshot) {
        memcpy(ph_phase.snapshot, path.data, path.length + 1);
        strncat(ph_phase.output, path.data, named ? length : 0);
    } else if (named) {
        ph_say(PH_LONG_OUTPUT);
    }
    ph_text_free(&path);
}

// Writes whole records, at most `limit` bytes at a time where it can. Returns 0 or an errno.
static int write_records(int fd, const struct ph_text *block, size_t limit, int timeout_ms) {
    for (size_t done = 0; done < block->length;) {
        const char *text = block->data + done;
        size_t size = block->length - done;
        for (size_t cut = limit; size > limit && cut > 0; cut--)
            if (text[cut - 1] == '\n' && text[cut] == '#')
                size = cut;
        if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, timeout_ms) == 0)
            return ETIMEDOUT;
        ssize_t written = write(fd, text, size);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return errno;
        done += MAX(written, 0);
        ph_own_bytes_written += MAX(written, 0);
    }
    return block->failed ? ENOMEM : 0;
}

// In one write, so that processes sharing the file do not interleave. O_NONBLOCK keeps a FIFO
// without a reader from hanging the job.
int ph_output_save(const char *path, int flags, const struct ph_text *block) {
    int fd = open(path, flags | O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (fd >= 0 && flags == O_TRUNC) // A snapshot is written while the program uses descriptors.
        fd = ph_descriptor_move_up(fd);
    if (fd < 0)
        return errno;
    int error = write_records(fd, block, SIZE_MAX, -1);
    // Network file systems may report a full disk only now.
    return close(fd) != 0 && !error ? errno : error;
}

// Each attempt formats the block anew, so that it holds the message about the attempt before.
static int deliver(int occasion, int fd) {
    struct ph_text block = ph_log_block(occasion);
    // Up to PIPE_BUF bytes reach a pipe in one piece. A full pipe must not keep a job from dying.
    int error = fd < 0 ? ph_output_save(ph_phase.output, O_APPEND, &block)
                       : write_records(fd, &block, PIPE_BUF, occasion ? DYING_TIMEOUT_MS : -1);
    ph_text_free(&block);
    return error;
}

// strerror may allocate, which a signal handler must not.
static const char *cause(int error) {
    bool is_full = error == ENOSPC || error == EDQUOT;
    return !ph_phase.dying ? strerror(error)
           : is_full       ? "No space left on device"
                           : "it failed as the job ended";
}

void ph_output_write(int occasion) {
    int error = *ph_phase.output ? deliver(occasion, -1) : 0;
    if (error)
        ph_say(PH_NO_OUTPUT, ph_phase.output, cause(error));
    if (error || !*ph_phase.output)
        error = deliver(occasion, STDOUT_FILENO);
    if (error && error != ETIMEDOUT) {
        ph_say(PH_NO_STDOUT, cause(error));
        error = deliver(occasion, STDERR_FILENO);
    }
    if (!error)
        unlink(ph_phase.snapshot);
}
