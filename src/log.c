// Formats one block of the log: see docs/log-format.md. A signal handler may do so.
#include "session.h"

static struct {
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
        put(" %s=%s", key, value);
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

static void begin_record(void) {
    out.record = out.text.length;
    put("# perf_helper");
}

static void end_keys(const char *name) {
    put(" block=%08x check=", out.block);
    out.check = out.text.length;
    put("00000000");
    put_text("name", name);
    put(ph_phase.launch.rank < 0 ? "\n" : " rank=%ld\n", ph_phase.launch.rank);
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

// Ends a record that has no count lines.
static void end_line(void) {
    end_keys(NULL);
    end_record();
}

void ph_log_line(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    begin_record();
    put(" ");
    ph_append_list(&out.text, format, arguments);
    end_line();
    va_end(arguments);
}

static void put_usage(struct ph_usage before, struct ph_usage now) {
    put_nanoseconds("cpu_seconds", now.cpu_ns - before.cpu_ns);
    put_nanoseconds("system_seconds", now.system_ns - before.system_ns);
    put_number("page_faults", now.page_faults - before.page_faults);
    put_number("peak_rss_bytes", now.peak_rss_bytes);
    if (before.has_bytes && now.has_bytes)
        put(" read_bytes=%ld written_bytes=%ld", MAX(now.read_bytes - before.read_bytes, 0),
            MAX(now.written_bytes - before.written_bytes, 0));
    if (ph_phase.snapshot_ns)
        put_nanoseconds("snapshot_seconds", ph_phase.snapshot_ns);
}

static void put_header(void) {
    begin_record();
    put(" begin format=2 version=" PERF_HELPER_VERSION " cpu=%s", ph_phase.cpu.name);
    if (ph_phase.cpu.midr)
        put(" midr=0x%08x", ph_phase.cpu.midr);
    put_number("sve_bits", ph_phase.cpu.sve_bits);
    put_text("host", ph_phase.host);
    put_number("pid", ph_phase.pid);
    put_number("forked_from", ph_phase.process == ph_phase.first_process ? 0 : ph_phase.first_pid);
    put_text("run", ph_phase.run);
    if (!*ph_phase.run)
        put(" run=%016lx", ph_phase.first_process);
    put_text("pass", ph_phase.pass);
    put(" process=%016lx phase=%d", ph_phase.process, ph_phase.number);
    put_number("ranks", ph_phase.launch.ranks);
    put_text("rank_variable", ph_phase.launch.rank < 0 ? NULL : ph_phase.launch.rank_variable);
    put_nanoseconds("began", ph_phase.began_ns);
    put_seconds("wall_seconds", out.now - ph_phase.began_ticks);
    put_usage(ph_phase.usage_before, ph_usage());
    put_number("signal", out.occasion);
    put_number("snapshot", out.occasion == PH_SNAPSHOT);
    put_number("sets", ph_phase.events.sets > 1 ? ph_phase.events.sets : 0);
    put_text("read", ph_phase.read_path);
    put_number("pair_ns", ph_phase.pair_ns);
    put_number("team_size", ph_has_openmp() ? ph_phase.team_size : 0);
    put_text("wait", ph_has_openmp() ? ph_phase.wait_policy : NULL);
    end_line();
}

static void put_event(const struct ph_event *event) {
    begin_record();
    put_text("event", event->name);
    put_text("status", ph_wording[event->refusal.cause].code);
    for (int set = 0, listed = 0; ph_phase.events.sets > 1 && set < PH_SETS; set++)
        if (event->sets >> set & 1)
            put(listed++ ? ",%d" : " sets=%d", set);
    put_number("undocumented", event->undocumented);
    put_text("scope", event->kind == PH_HOST ? "host" : NULL);
    put_number("instances", event->refusal.cause ? 0 : event->instances);
    put_text("scale", event->scale);
    put_text("unit", event->unit);
    put_text("reason", event->refusal.reason);
    end_line();
}

static void put_messages(void) {
    for (int message = 0; message < PH_MESSAGES; message++) {
        uint64_t unsent = atomic_exchange(&ph_unsent_messages[message], 0);
        if (!unsent)
            continue;
        struct ph_text label = {0};
        const struct ph_section *section = ph_section((int)unsent);
        if (section && section->length)
            ph_append(&label, "\"%s\"", section->name);
        else
            ph_append(&label, "%d", (int)unsent);
        ph_say(message, label.data ? label.data : "");
        ph_text_free(&label);
    }
    for (const struct ph_sent_message *sent = ph_sent_messages; sent; sent = sent->next)
        if (!sent->logged)
            ph_log_line("note=%s text=%s", sent->code, sent->text);
}

// Rows.

static bool is_unfinished(const struct ph_path *path) {
    return path->is_call && path->open && !path->missed_stop;
}

struct sum {
    uint64_t calls, ticks, paused_ticks, counts[PH_GROUP_EVENTS];
    enum ph_message gap;
};

static void add(struct sum *sum, const struct ph_thread *thread, const struct ph_path *path) {
    if (!path->is_call || !path->calls)
        return;
    sum->calls += path->calls;
    sum->ticks += path->ticks;
    sum->paused_ticks += path->totals[PH_PAUSED_TICKS];
    sum->gap = path->gap ? path->gap : sum->gap;
    for (int i = 0; i < thread->group.count; i++)
        sum->counts[i] += path->counts[i];
}

static bool ever_counted(const struct ph_thread *thread, int member) {
    const struct ph_path *path = thread->paths;
    while (path && (path->gap || !path->counts[member]))
        path = path->next;
    return path;
}

const char *ph_member_name(const struct ph_thread *thread, int member) {
    const struct ph_event *event = &ph_phase.events.at[thread->group.members[member]];
    return !event->unconfirmed || ever_counted(thread, member) ? event->name : NULL;
}

static void put_counts(const char *key, const struct ph_thread *thread, const struct sum *sum) {
    for (int i = 0, listed = 0; sum->calls && !sum->gap && i < thread->group.count; i++) {
        if (ph_member_name(thread, i)) {
            put(listed++ ? ";" : " %s=", key);
            put("%s:%lu", ph_member_name(thread, i), sum->counts[i]);
        }
    }
}

static void put_calls(const struct ph_thread *thread, const struct sum *sum) {
    put(" thread=%d calls=%lu", thread->number, sum->calls);
    if (sum->calls)
        put_seconds("seconds", sum->ticks);
}

static void put_path(struct ph_path *path) {
    struct ph_section **sections;
    for (int i = 0, depth = ph_trace_path(path, &sections); i < depth; i++)
        put(i ? "/%d" : " path=%d", sections[i]->id);
}

// The id of the section around a path, or -1.
static int parent_of(const struct ph_path *path) {
    struct ph_section **sections;
    int depth = ph_trace_path(path, &sections);
    return depth > 1 ? sections[depth - 2]->id : -1;
}

static void put_path_details(struct ph_path *path) {
    uint64_t calls = path->is_call ? path->calls : 0, began = ph_phase.began_ticks;
    if (calls) {
        put_seconds("shortest", path->shortest);
        put_seconds("longest", path->longest);
    }
    if (is_unfinished(path))
        put_seconds("open_seconds", out.now - path->began);
    if ((calls || is_unfinished(path)) && parent_of(path) < 0) {
        put_seconds("first", path->first > began ? path->first - began : 0);
        put_seconds("last", (is_unfinished(path) ? out.now : path->began) - began);
    }
    put_number("reentries", path->is_call ? 0 : (long)path->reentries);
    put_number("serial", path->is_serial);
#define TOTAL(total, key, is_time)                                                                 \
    if (path->totals[total] && (is_time))                                                          \
        put_seconds(key, path->totals[total]);                                                     \
    else                                                                                           \
        put_number(key, (long)path->totals[total]);
#include "totals.def"
    if (path->team_ticks)
        put_seconds("team_seconds", path->team_ticks);
    if (path->probed_ticks) {
        put_nanoseconds("other_cpu_seconds", MAX(path->other_cpu_ns, 0));
        put_seconds("probed_seconds", path->probed_ticks);
    }
}

static void put_self(const struct ph_thread *thread, const struct ph_section *section,
                     struct sum own, bool open, const char *why_none) {
    struct sum inner = {0};
    for (const struct ph_path *path = section->inner; path; path = path->next_of_inner)
        add(&inner, thread, path);
    // Inner calls may have been made in a call that is not in the totals.
    open |= inner.ticks > own.ticks;
    put_text("self", why_none ? why_none : !section->inner ? "all" : open ? "open" : "part");
    if (why_none || !section->inner || open)
        return;
    put_seconds("self_seconds", own.ticks - MIN(inner.ticks + own.paused_ticks, own.ticks));
    for (int i = 0; i < thread->group.count; i++)
        own.counts[i] -= inner.counts[i];
    put_counts("self_counts", thread, &own);
}

// Writes how the section's calls nested and ended.
static void put_nesting(const struct ph_thread *thread, const struct ph_section *section,
                        const struct sum *sum) {
    bool open = false, team = false, many_parents = false, first = true;
    bool overlaps = false, mixed = false;
    long missed = 0, parent = -1;
    for (struct ph_path *path = section->paths; path; path = path->next_of_section) {
        open |= path->open;
        missed += path->missed_stop ? 1 + path->call.unrecorded : 0;
        team |= path->is_team;
        overlaps |= path->overlaps;
        mixed |=
            path->is_call && (path->mixed || (path->missed_stop && ph_has_reused_children(path)));
        if (!(path->is_call && path->calls) && !is_unfinished(path))
            continue;
        int own = parent_of(path);
        many_parents |= !first && own != parent;
        parent = MAX(parent, own);
        first = false;
    }
    if (parent >= 0)
        put(" parent=%ld", parent);
    put_text("parents", many_parents ? "many" : NULL);
    put_number("team", team);
    put_number("open", open);
    put_number("missed", missed);
    put_number("dropped", section->dropped);
    if (open && out.occasion == PH_ORDERLY_END && section->kind == PH_MARKED)
        ph_say_later(missed ? PH_MISSED_STOP : PH_LEFT_OPEN, section->id);
    if (sum->calls)
        put_self(thread, section, *sum, open, overlaps ? "overlap" : mixed ? "mixed" : NULL);
}

// While one thread stays inside, the calls that others complete are never read.
static enum ph_message host_gap(const struct ph_host_totals *host, int index) {
    return host->threads > 0 ? PH_LEFT_OPEN : host->events[index].gap;
}

static bool is_host_event(int index) {
    return ph_phase.events.at[index].kind == PH_HOST && !ph_phase.events.at[index].refusal.cause;
}

static void put_gap(const struct ph_thread *thread, int id, enum ph_message gap,
                    const struct ph_host_totals *host) {
    for (int index = 0; host && !gap && index < ph_phase.events.count; index++)
        gap = is_host_event(index) ? host_gap(host, index) : PH_OK;
    if (gap && (gap != PH_LEFT_OPEN || out.occasion != PH_SNAPSHOT))
        ph_say_later(gap, id);
    for (int i = 0; i < thread->group.count; i++) {
        if ((!gap || gap == PH_UNCONFIRMED) && !ph_member_name(thread, i)) {
            gap = PH_UNCONFIRMED;
            if (out.occasion != PH_SNAPSHOT)
                ph_say(gap, ph_phase.events.at[thread->group.members[i]].name);
        }
    }
    if (gap || thread->missing)
        put_text("gap", ph_wording[gap ? gap : thread->missing].code);
}

static void put_count(const char *event, uint64_t count, int id, const struct ph_thread *thread) {
    put("Measured counts for %s %lu section %d thread %d", event, count, id, thread->number);
    put(ph_phase.launch.rank < 0 ? "\n" : " rank %ld\n", ph_phase.launch.rank);
}

static void put_row(const struct ph_thread *thread, struct ph_section *section) {
    static const char *const kinds[] = {NULL, "region", "mpi", "measuring"};
    bool compact = ph_phase.compact && section->kind != PH_MARKED;
    struct sum sum = {0};
    for (const struct ph_path *path = section->paths; path; path = path->next_of_section)
        add(&sum, thread, path);
    const struct ph_host_totals *host = sum.calls && !section->host_written ? section->host : NULL;
    section->host_written |= host != NULL;

    begin_record();
    put(" section=%d", section->id);
    put_calls(thread, &sum);
    put_text("kind", kinds[section->kind]);
    if (thread->node >= 0)
        put(" node=%d", thread->node);
    if (ph_phase.events.sets > 1)
        put(" set=%d", thread->set);
    put_nesting(thread, section, &sum);
    if (!section->paths->next_of_section) {
        put_path(section->paths);
        put_path_details(section->paths);
    }
    if (host)
        put_seconds("host_seconds", host->ticks);
    if (section->time_only)
        put_text("gap", ph_wording[PH_TIME_ONLY].code);
    else if (sum.calls)
        put_gap(thread, section->id, sum.gap, host);
    if (compact)
        put_counts("counts", thread, &sum);
    end_keys(section->name);
    for (int i = 0; sum.calls && !sum.gap && !compact && i < thread->group.count; i++)
        if (ph_member_name(thread, i))
            put_count(ph_member_name(thread, i), sum.counts[i], section->id, thread);
    for (int index = 0; host && index < ph_phase.events.count; index++)
        if (is_host_event(index) && !host_gap(host, index))
            put_count(ph_phase.events.at[index].name, host->events[index].total, section->id,
                      thread);
    end_record();
}

static void put_path_line(const struct ph_thread *thread, struct ph_path *path) {
    struct sum sum = {0};
    add(&sum, thread, path);
    if (!sum.calls && !is_unfinished(path) && (path->is_call || !path->reentries))
        return;
    begin_record();
    put_path(path);
    put_calls(thread, &sum);
    put_path_details(path);
    put_counts("counts", thread, &sum);
    end_line();
}

static void put_thread(struct ph_thread *thread) {
    const char *role = thread->slot == 0 ? "serial" : thread->is_worker ? "worker" : "other";
    if (thread->owner)
        ph_observe_thread(thread, false);
    begin_record();
    put(" thread=%d role=%s", thread->number, role);
    if (*thread->cpus)
        put(" cpus=%s involuntary_switches=%ld", thread->cpus, thread->preempted.switches);
    if (thread->preempted.ns)
        put_nanoseconds("preempted_seconds", thread->preempted.ns);
    end_line();
    ph_list_paths_by_section(thread);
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

struct ph_text ph_log_block(int occasion) {
    uint32_t block =
        ph_crc32(&ph_phase.process, sizeof ph_phase.process) + (uint32_t)ph_phase.number;
    out = (__typeof__(out)){occasion, ph_ticks(), block, .text.encodes = true};
    int first_free = ph_has_openmp() ? ph_phase.team_size : 1;
    for (struct ph_thread *thread = ph_phase.threads; thread; thread = thread->next) {
        bool has_number = thread->slot >= 0 && thread->slot < PH_NESTED_SLOTS;
        thread->number = has_number ? (int)thread->slot : first_free;
        first_free = MAX(first_free, thread->number + 1);
        ph_find_missed_stops(thread, occasion);
    }
    for (struct ph_section *section = ph_sections; section; section = section->next)
        section->host_written = false;

    put_header();
    for (int index = 0; index < ph_phase.events.count; index++)
        put_event(&ph_phase.events.at[index]);
    if (ph_phase.write_extension_lines)
        ph_phase.write_extension_lines();
    ph_sampler_write(out.now - ph_phase.began_ticks);
    for (struct ph_thread *thread = ph_phase.threads; thread; thread = thread->next)
        put_thread(thread);
    put_messages();
    ph_log_line("end records=%ld", out.records);
    return out.text;
}
