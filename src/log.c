#include "log.h"

#include "perf_helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_PATH = 8 * PH_DEPTH, DYING_PATIENCE_MS = 2000 };

static struct {
    const struct ph_phase *phase;
    int occasion;
    uint64_t now;
    uint32_t block;
    struct ph_text text;
    size_t record, check; // Where the current record and its check begin.
    long records;
} out;

#define put(...) ph_append(&out.text, __VA_ARGS__)

// Words and lines.

static void put_text(const char *key, const char *value) {
    if (value && *value)
        put(" %s=", key);
    for (const unsigned char *byte = (const unsigned char *)value; byte && *byte; byte++) {
        bool encoded = *byte <= ' ' || *byte == '%' || *byte == 0x7f;
        ph_append_byte(&out.text, (char)(encoded ? '%' : *byte));
        for (int shift = 4; encoded && shift >= 0; shift -= 4)
            ph_append_byte(&out.text, "0123456789ABCDEF"[*byte >> shift & 15]);
    }
}

// Nothing for 0, which readers assume.
static void put_number(const char *key, long value) {
    if (value > 0)
        put(" %s=%ld", key, value);
}

static void put_nanoseconds(const char *key, uint64_t ns) {
    put(" %s=%lu.%09lu", key, ns / PH_SECOND, ns % PH_SECOND);
}

static void put_seconds(const char *key, uint64_t ticks) {
    uint64_t hertz = ph_ticks_per_second();
    put_nanoseconds(key, ticks / hertz * PH_SECOND + ticks % hertz * PH_SECOND / hertz);
}

static void end_line(const char *rank_key) {
    if (out.phase->launch.rank >= 0)
        put(" %s%ld", rank_key, out.phase->launch.rank);
    put("\n");
}

static void begin_record(void) {
    out.record = out.text.length;
    put("# perf_helper");
}

static void end_keys(const char *name) {
    put(" block=%08x check=", out.block);
    out.check = out.text.length;
    put("00000000");
    put_text("name", name);
    end_line("rank=");
}

static void end_record(void) {
    size_t end = out.text.length;
    if (out.text.failed)
        return;
    uint32_t check = ph_crc32(out.text.data + out.record, end - out.record);
    out.text.length = out.check;
    put("%08x", check);
    out.text.length = end;
    out.records++;
}

static void put_header(const struct ph_phase *phase) {
    begin_record();
    put(" begin format=1 version=" PERF_HELPER_VERSION " cpu=%s", phase->cpu.name);
    if (phase->cpu.midr)
        put(" midr=0x%08x", phase->cpu.midr);
    put_number("sve_bits", phase->cpu.sve_bits);
    put_text("host", phase->host);
    put_number("pid", phase->pid);
    put_number("forked_from", phase->process == phase->first_process ? 0 : phase->first_pid);
    put_text("run", phase->run);
    if (!*phase->run)
        put(" run=%016lx", phase->first_process);
    put_text("pass", phase->pass);
    put(" process=%016lx phase=%d", phase->process, phase->number);
    put_number("ranks", phase->launch.ranks);
    put_nanoseconds("began", phase->began_ns);
    put_seconds("wall_seconds", out.now - phase->began_ticks);
    put_nanoseconds("cpu_seconds", ph_clock(CLOCK_PROCESS_CPUTIME_ID) - phase->began_cpu_ns);
    put_number("signal", out.occasion);
    put_number("snapshot", out.occasion == PH_SNAPSHOT);
    put_number("sets", phase->events.sets > 1 ? phase->events.sets : 0);
    put_text("read", phase->read_path);
    put_number("pair_ns", phase->pair_ns);
    put_number("team_size", ph_has_openmp() ? phase->team_size : 0);
    put_text("wait", ph_has_openmp() ? phase->wait_policy : NULL);
    end_keys(NULL);
    end_record();
}

static void put_event(const struct ph_event *event) {
    begin_record();
    put_text("event", event->name);
    put_text("status", ph_wording[event->verdict.problem].code);
    for (int set = 0, listed = 0; out.phase->events.sets > 1 && set < PH_SETS; set++)
        if (event->sets >> set & 1)
            put("%s%d", listed++ ? "," : " sets=", set);
    put_number("undocumented", event->undocumented);
    put_text("scope", event->kind == PH_HOST ? "host" : NULL);
    put_number("instances", event->verdict.problem ? 0 : event->instances);
    put_text("scale", event->scale);
    put_text("unit", event->unit);
    put_text("reason", event->verdict.reason);
    end_keys(NULL);
    end_record();
}

static void put_notes(void) {
    for (int message = 0, id; message < PH_MESSAGES; message++) {
        if (!ph_take_misuse(message, &id))
            continue;
        struct ph_text label = {0};
        const struct ph_section *section = ph_section(id);
        if (section && section->length)
            ph_append(&label, "\"%s\"", section->name);
        else
            ph_append(&label, "%d", id);
        ph_note(message, label.data ? label.data : "");
        ph_text_free(&label);
    }
    for (const struct ph_note *note = ph_notes; note; note = note->next) {
        if (note->logged)
            continue;
        begin_record();
        put_text("note", note->code);
        put_text("text", note->text);
        end_keys(NULL);
        end_record();
    }
}

// Reading the tree: which open calls missed their stop, and what that leaves of each path.

// Where a section called itself through others, the tree gives them its inner calls' time.
static void mark_mutual_recursion(struct ph_path *reentry) {
    struct ph_path *first = reentry;
    bool mutual = false;
    for (; first->is_reentry || first->section != reentry->section; first = first->outer)
        mutual |= first->section && first->section != reentry->section;
    for (struct ph_path *each = reentry; mutual && !first->missed && each != first->outer;
         each = each->outer)
        each->mixed = true;
}

// An open call missed its stop if it was entered again, or outlived its thread or the call around
// it. At an orderly end, it also did if it holds a section that no completed call held.
static void judge_open_calls(const struct ph_thread *thread) {
    bool ends = out.occasion == PH_ORDERLY_END;
    for (struct ph_path *path = thread->paths; path; path = path->next)
        path->open = path->missed = false;
    for (struct ph_path *path = thread->innermost; path->outer; path = path->outer) {
        path->open = path->section;
        path->missed =
            path->open && (path->call.reentered || path->call.orphaned || path->call.origin);
        for (struct ph_path *child = path->first_child; child; child = child->next_sibling)
            path->missed |= ends && path->calls && child->calls && child->born >= path->began;
    }
    // A re-entry is a call of its own if the call around it never stopped.
    for (struct ph_path *path = thread->paths; path; path = path->next) {
        path->counts =
            path->is_reentry ? ph_is_within_open_call(thread, path) : path->section != NULL;
        if (path->is_reentry && path->calls && !path->counts)
            mark_mutual_recursion(path);
    }
}

// The nearest call around a path that it belongs in, or NULL.
static struct ph_path *caller_of(const struct ph_path *path, bool on_its_thread) {
    int to_skip = 0;
    struct ph_path *above;
    for (const struct ph_path *step = path; (above = on_its_thread ? step->outer : step->parent);
         step = above) {
        to_skip = MAX(to_skip - 1, step->stray);
        if (above->section && !to_skip && !(above->missed && path->born >= above->began))
            break;
    }
    return above;
}

static struct ph_section *lineage[LONGEST_PATH];

// Fills `lineage` with the sections of a path, outermost first, and returns how many there are.
static int trace_lineage(const struct ph_path *path) {
    int first = LONGEST_PATH, count = 0;
    for (const struct ph_path *step = path; step && first > 0; step = caller_of(step, false))
        lineage[--first] = step->section;
    for (int i = first; i < LONGEST_PATH; i++)
        lineage[i]->listed = false;
    for (int i = first; !path->section->listed; i++) {
        if (!lineage[i]->listed)
            lineage[count++] = lineage[i];
        lineage[i]->listed = true;
    }
    return count;
}

static bool is_unfinished(const struct ph_path *path) {
    return path->counts && path->open && !path->missed;
}

// Lists each path under its section, and under the section whose self values leave it out.
static void gather(const struct ph_thread *thread) {
    for (struct ph_path *path = thread->paths; path; path = path->next) {
        if (!path->section || !(path->calls || path->open || path->reentries))
            continue;
        path->next_of_section = path->section->paths;
        path->section->paths = path;
        struct ph_path *caller = caller_of(path, true);
        while (caller && !caller->counts)
            caller = caller_of(caller, true);
        if (caller && path->counts && path->gap != PH_TIME_ONLY) {
            path->next_of_inner = caller->section->inner;
            caller->section->inner = path;
        }
    }
}

// Rows.

struct sum {
    uint64_t calls, ticks, totals[PH_GROUP_EVENTS];
    enum ph_message gap;
};

static void add(struct sum *sum, const struct ph_thread *thread, const struct ph_path *path) {
    if (!path->counts || !path->calls)
        return;
    sum->calls += path->calls;
    sum->ticks += path->ticks;
    sum->gap = path->gap ? path->gap : sum->gap;
    for (int i = 0; i < thread->group.count; i++)
        sum->totals[i] += path->totals[i];
}

static bool ever_counted(const struct ph_thread *thread, int member) {
    const struct ph_path *path = thread->paths;
    while (path && (path->gap || !path->totals[member]))
        path = path->next;
    return path;
}

// The name of a member of the group, or NULL if its count must be withheld.
static const char *member_name(const struct ph_thread *thread, int member) {
    const struct ph_event *event = &out.phase->events.at[thread->group.members[member]];
    return !event->unconfirmed || ever_counted(thread, member) ? event->name : NULL;
}

static void put_counts(const char *key, const struct ph_thread *thread, const struct sum *sum) {
    for (int i = 0, listed = 0; sum->calls && !sum->gap && i < thread->group.count; i++)
        if (member_name(thread, i))
            put("%s%s:%lu", listed++ ? ";" : key, member_name(thread, i), sum->totals[i]);
}

static void put_calls(const struct ph_thread *thread, const struct sum *sum) {
    put(" thread=%d calls=%lu", thread->number, sum->calls);
    if (sum->calls)
        put_seconds("seconds", sum->ticks);
}

static void put_path(struct ph_path *path) {
    for (int i = 0, depth = trace_lineage(path); i < depth; i++)
        put("%s%d", i ? "/" : " path=", lineage[i]->id);
}

static void put_path_details(struct ph_path *path) {
    uint64_t calls = path->counts ? path->calls : 0, began = out.phase->began_ticks;
    if (calls) {
        put_seconds("shortest", path->shortest);
        put_seconds("longest", path->longest);
    }
    if (is_unfinished(path))
        put_seconds("open_seconds", out.now - path->began);
    if ((calls || is_unfinished(path)) && trace_lineage(path) == 1) {
        put_seconds("first", path->first > began ? path->first - began : 0);
        put_seconds("last", (is_unfinished(path) ? out.now : path->began) - began);
    }
    put_number("reentries", path->counts ? 0 : (long)path->reentries);
    put_number("serial", path->is_serial);
    if (path->team_ticks)
        put_seconds("team_seconds", path->team_ticks);
    if (path->probed_ticks) {
        put_nanoseconds("other_cpu_seconds", path->other_cpu_ns > 0 ? path->other_cpu_ns : 0);
        put_seconds("probed_seconds", path->probed_ticks);
    }
}

static void put_self(const struct ph_thread *thread, const struct ph_section *section,
                     struct sum own, bool open, const char *unnested) {
    struct sum inner = {0};
    for (const struct ph_path *path = section->inner; path; path = path->next_of_inner)
        add(&inner, thread, path);
    // Inner calls may have been made in a call that is not in the totals.
    open |= inner.ticks > own.ticks;
    put_text("self", unnested ? unnested : !section->inner ? "all" : open ? "open" : "part");
    if (unnested || !section->inner || open)
        return;
    put_seconds("self_seconds", own.ticks - inner.ticks);
    for (int i = 0; i < thread->group.count; i++)
        own.totals[i] -= inner.totals[i];
    put_counts(" self_counts=", thread, &own);
}

// Writes how the section's calls nested and ended.
static void put_nesting(const struct ph_thread *thread, const struct ph_section *section,
                        const struct sum *sum) {
    bool open = false, team = false, many_parents = false, first = true;
    bool overlaps = false, mixed = false;
    long missed = 0, parent = -1;
    for (struct ph_path *path = section->paths; path; path = path->next_of_section) {
        open |= path->open;
        missed += path->missed ? 1 + path->call.unrecorded : 0;
        team |= path->is_team;
        overlaps |= path->overlaps;
        mixed |= path->counts && (path->mixed || (path->missed && ph_holds_calls(path)));
        if (!(path->counts && path->calls) && !is_unfinished(path))
            continue;
        int depth = trace_lineage(path), own = depth > 1 ? lineage[depth - 2]->id : -1;
        many_parents |= !first && own != parent;
        parent = own > parent ? own : parent;
        first = false;
    }
    if (parent >= 0)
        put(" parent=%ld", parent);
    put_text("parents", many_parents ? "many" : NULL);
    put_number("team", team);
    put_number("open", open);
    put_number("missed", missed);
    put_number("dropped", section->dropped);
    if (open && out.occasion == PH_ORDERLY_END)
        ph_misuse(missed ? PH_MISSED_STOP : PH_LEFT_OPEN, section->id);
    if (sum->calls)
        put_self(thread, section, *sum, open, overlaps ? "overlap" : mixed ? "mixed" : NULL);
}

// While one thread stays inside, the calls that others complete are never read.
static enum ph_message host_gap(const struct ph_host_tally *host, int place) {
    return host->threads > 0 ? PH_LEFT_OPEN : host->events[place].gap;
}

static bool is_host_event(int place) {
    return out.phase->events.at[place].kind == PH_HOST &&
           !out.phase->events.at[place].verdict.problem;
}

static void put_gap(const struct ph_thread *thread, int id, enum ph_message gap,
                    const struct ph_host_tally *host) {
    for (int place = 0; host && !gap && place < out.phase->events.count; place++)
        gap = is_host_event(place) ? host_gap(host, place) : PH_OK;
    if (gap && gap != PH_TIME_ONLY && (gap != PH_LEFT_OPEN || out.occasion != PH_SNAPSHOT))
        ph_misuse(gap, id);
    for (int i = 0; i < thread->group.count; i++) {
        if ((!gap || gap == PH_UNCONFIRMED) && !member_name(thread, i)) {
            gap = PH_UNCONFIRMED;
            if (out.occasion != PH_SNAPSHOT)
                ph_note(gap, out.phase->events.at[thread->group.members[i]].name);
        }
    }
    if (gap || thread->shortfall)
        put_text("gap", ph_wording[gap ? gap : thread->shortfall].code);
}

static void put_count(const char *event, uint64_t count, int id, const struct ph_thread *thread) {
    put("Measured counts for %s %lu section %d thread %d", event, count, id, thread->number);
    end_line("rank ");
}

static void put_row(const struct ph_thread *thread, struct ph_section *section) {
    struct sum sum = {0};
    for (const struct ph_path *path = section->paths; path; path = path->next_of_section)
        add(&sum, thread, path);
    const struct ph_host_tally *host = sum.calls && !section->host_written ? section->host : NULL;
    section->host_written |= host != NULL;

    begin_record();
    put(" section=%d", section->id);
    put_calls(thread, &sum);
    if (thread->node >= 0)
        put(" node=%d", thread->node);
    if (out.phase->events.sets > 1)
        put(" set=%d", thread->set);
    put_nesting(thread, section, &sum);
    if (!section->paths->next_of_section) {
        put_path(section->paths);
        put_path_details(section->paths);
    }
    if (host)
        put_seconds("host_seconds", host->ticks);
    if (sum.calls)
        put_gap(thread, section->id, sum.gap, host);
    end_keys(section->name);
    for (int i = 0; sum.calls && !sum.gap && i < thread->group.count; i++)
        if (member_name(thread, i))
            put_count(member_name(thread, i), sum.totals[i], section->id, thread);
    for (int place = 0; host && place < out.phase->events.count; place++)
        if (is_host_event(place) && !host_gap(host, place))
            put_count(out.phase->events.at[place].name, host->events[place].total, section->id,
                      thread);
    end_record();
}

static void put_path_line(const struct ph_thread *thread, struct ph_path *path) {
    struct sum sum = {0};
    add(&sum, thread, path);
    if (!sum.calls && !is_unfinished(path) && (path->counts || !path->reentries))
        return;
    begin_record();
    put_path(path);
    put_calls(thread, &sum);
    put_path_details(path);
    put_counts(" counts=", thread, &sum);
    end_keys(NULL);
    end_record();
}

static void put_thread(const struct ph_thread *thread) {
    gather(thread);
    for (struct ph_section *section = ph_sections; section; section = section->next) {
        if (section->paths)
            put_row(thread, section);
        bool has_several = section->paths && section->paths->next_of_section;
        for (struct ph_path *path = section->paths; has_several && path;
             path = path->next_of_section)
            put_path_line(thread, path);
        section->paths = section->inner = NULL;
    }
}

struct ph_text ph_log_block(const struct ph_phase *phase, int occasion) {
    uint32_t block = ph_crc32(&phase->process, sizeof phase->process) + (uint32_t)phase->number;
    out = (__typeof__(out)){phase, occasion, ph_ticks(), .block = block};
    int first_free = ph_has_openmp() ? phase->team_size : 1;
    for (struct ph_thread *thread = phase->threads; thread; thread = thread->next) {
        bool has_number = thread->place >= 0 && thread->place < PH_NESTED_PLACES;
        thread->number = has_number ? (int)thread->place : first_free;
        first_free = thread->number >= first_free ? thread->number + 1 : first_free;
        judge_open_calls(thread);
    }
    for (struct ph_section *section = ph_sections; section; section = section->next)
        section->host_written = false;

    put_header(phase);
    for (int place = 0; place < phase->events.count; place++)
        put_event(&phase->events.at[place]);
    for (const struct ph_thread *thread = phase->threads; thread; thread = thread->next)
        put_thread(thread);
    put_notes();
    begin_record();
    put(" end records=%ld", out.records);
    end_keys(NULL);
    end_record();
    return out.text;
}

// Where the log goes: PERF_OUTPUT, else stdout, else stderr.

void ph_log_locate(struct ph_phase *phase) {
    const char *pattern = secure_getenv("PERF_OUTPUT");
    bool named = pattern && *pattern;
    struct ph_text path = {0};
    if (!(named && *pattern == '/') && getcwd(phase->output, sizeof phase->output))
        ph_append(&path, "%s/", phase->output);
    for (pattern = named ? pattern : "perf_helper"; *pattern; pattern++) {
        int field = *pattern == '%' && pattern[1] && strchr("hpr%", pattern[1]) ? *++pattern : 0;
        if (field == 'h')
            ph_append(&path, "%s", phase->host);
        else if (field == 'p')
            ph_append(&path, "%d", phase->pid);
        else if (field == 'r')
            ph_append(&path, "%ld", phase->launch.rank < 0 ? 0 : phase->launch.rank);
        else
            ph_append_byte(&path, *pattern);
    }
    size_t length = path.length;
    ph_append(&path, ".%016lx.snapshot", phase->process);
    *phase->output = *phase->snapshot = '\0';
    if (!path.failed && path.length < sizeof phase->snapshot) {
        memcpy(phase->snapshot, path.data, path.length + 1);
        strncat(phase->output, path.data, named ? length : 0);
    } else if (named) {
        ph_note(PH_LONG_OUTPUT);
    }
    ph_text_free(&path);
}

// Writes whole records, at most `limit` bytes at a time where it can. Returns 0 or an errno.
static int write_records(int fd, const struct ph_text *block, size_t limit, int patience_ms) {
    for (size_t done = 0; done < block->length;) {
        const char *text = block->data + done;
        size_t size = block->length - done;
        for (size_t cut = limit; size > limit && cut > 0; cut--)
            if (text[cut - 1] == '\n' && text[cut] == '#')
                size = cut;
        if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, patience_ms) == 0)
            return ETIMEDOUT;
        ssize_t written = write(fd, text, size);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return errno;
        done += written < 0 ? 0 : (size_t)written;
    }
    return block->failed ? ENOMEM : 0;
}

// In one write, so that processes sharing the file do not interleave.
int ph_log_save(int fd, const struct ph_text *block) {
    if (fd < 0)
        return errno;
    int error = write_records(fd, block, SIZE_MAX, -1);
    // Network file systems may report a full disk only now.
    return close(fd) != 0 && !error ? errno : error;
}

// Each attempt formats the block anew, so that it holds the note about the attempt before.
static int deliver(const struct ph_phase *phase, int occasion, int fd) {
    struct ph_text block = ph_log_block(phase, occasion);
    // O_NONBLOCK keeps a FIFO without a reader from hanging the job.
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK;
    // Up to PIPE_BUF bytes reach a pipe in one piece. A full pipe must not keep a job from dying.
    int error = fd < 0 ? ph_log_save(open(phase->output, flags, 0666), &block)
                       : write_records(fd, &block, PIPE_BUF, occasion ? DYING_PATIENCE_MS : -1);
    ph_text_free(&block);
    return error;
}

// strerror may allocate, which a signal handler must not.
static const char *cause(int error, int occasion) {
    return occasion == PH_ORDERLY_END ? strerror(error) : "it failed as the job was ended";
}

void ph_log_write(const struct ph_phase *phase, int occasion) {
    int error = *phase->output ? deliver(phase, occasion, -1) : 0;
    if (error)
        ph_note(PH_NO_OUTPUT, phase->output, cause(error, occasion));
    if (error || !*phase->output)
        error = deliver(phase, occasion, STDOUT_FILENO);
    if (error && error != ETIMEDOUT) {
        ph_note(PH_NO_STDOUT, cause(error, occasion));
        error = deliver(phase, occasion, STDERR_FILENO);
    }
    if (!error)
        unlink(phase->snapshot);
}
