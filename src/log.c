#include "log.h"

#include "clock.h"
#include "perf_helper.h"
#include "uncore.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// Numbers are formatted as integers throughout, so the program's locale cannot change them.
struct writer {
    FILE *out;
    const struct ph_session *session;
    bool host_counts_written[PH_SECTIONS];
};

// The counts that one row prints.
struct counts {
    int count;
    struct {
        const char *name;
        uint64_t total, inner;
    } at[PH_LIST_EVENTS];
    enum ph_problem gap;
};

static void put_text(FILE *out, const char *key, const char *value) {
    if (!value || !*value)
        return;
    fprintf(out, " %s=", key);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++)
        fprintf(out, *c <= ' ' || *c == '%' || *c == 0x7f ? "%%%02X" : "%c", *c);
}

static void put_seconds(FILE *out, const char *key, uint64_t ticks) {
    uint64_t ns = ph_nanoseconds(ticks);
    fprintf(out, " %s=%" PRIu64 ".%09" PRIu64, key, ns / PH_NANOSECONDS, ns % PH_NANOSECONDS);
}

static void end_line(const struct writer *writer, char separator) {
    if (writer->session->rank >= 0)
        fprintf(writer->out, " rank%c%ld", separator, writer->session->rank);
    fputc('\n', writer->out);
}

static void put_header(const struct writer *writer) {
    const struct ph_session *session = writer->session;
    FILE *out = writer->out;
    fprintf(out, "# perf_helper begin format=1 version=" PERF_HELPER_VERSION " cpu=%s",
            session->cpu.name);
    if (session->cpu.midr)
        fprintf(out, " midr=0x%08" PRIx32, session->cpu.midr);
    if (session->cpu.sve_bits)
        fprintf(out, " sve_bits=%d", session->cpu.sve_bits);
    put_text(out, "host", session->host);
    fprintf(out, " pid=%d", getpid());
    if (session->forked_from)
        fprintf(out, " forked_from=%d", session->forked_from);
    put_text(out, "read", session->read_path);
    if (session->pair_ns)
        fprintf(out, " pair_ns=%" PRIu64, session->pair_ns);
    put_text(out, "wait", session->wait_policy);
    end_line(writer, '=');
}

static void put_event(const struct writer *writer, const struct ph_event *event) {
    FILE *out = writer->out;
    fputs("# perf_helper", out);
    put_text(out, "event", event->name);
    put_text(out, "status", ph_problem_code(event->verdict.problem));
    if (event->undocumented)
        fputs(" undocumented=1", out);
    if (event->kind == PH_HOST)
        fputs(" scope=host", out);
    if (event->kind == PH_HOST && !event->verdict.problem)
        fprintf(out, " instances=%d", event->instances);
    put_text(out, "scale", event->scale);
    put_text(out, "unit", event->unit);
    put_text(out, "reason", event->verdict.reason);
    end_line(writer, '=');
}

static bool ever_counted(const struct ph_sections *sections, int member) {
    for (int place = 0; place < sections->count; place++) {
        const struct ph_section *section = ph_section_at(sections, place);
        if (!section->gap && section->totals[member])
            return true;
    }
    return false;
}

static void add_count(struct counts *counts, const char *name, uint64_t total, uint64_t inner) {
    counts->at[counts->count].name = name;
    counts->at[counts->count].total = total;
    counts->at[counts->count++].inner = inner;
}

static void withhold(struct counts *counts, enum ph_problem problem, int id) {
    counts->gap = problem;
    ph_misuse(problem, id);
}

static void collect_own(struct counts *counts, const struct ph_events *events,
                        const struct ph_thread *thread, struct ph_section *section) {
    if (section->gap) {
        withhold(counts, section->gap, section->id);
        return;
    }
    counts->gap = thread->shortfall;
    for (int i = 0; i < thread->group.count; i++) {
        const struct ph_event *event = &events->at[thread->group.members[i]];
        if (event->unconfirmed && !ever_counted(&thread->sections, i)) {
            counts->gap = PH_UNCONFIRMED;
            ph_note(PH_UNCONFIRMED,
                    "Withheld: %s stayed at 0, and this core is not known to have it. Check the "
                    "core's manual.",
                    event->name);
        } else {
            add_count(counts, event->name, section->totals[i],
                      ph_inner(&thread->sections, section)[i]);
        }
    }
}

static void collect_host(struct counts *counts, const struct ph_events *events, int id) {
    for (int place = 0; place < events->count; place++) {
        if (events->at[place].kind != PH_HOST || events->at[place].verdict.problem)
            continue;
        uint64_t total;
        enum ph_problem gap = ph_uncore_count(id, place, &total);
        if (gap)
            withhold(counts, gap, id);
        else
            add_count(counts, events->at[place].name, total, 0);
    }
}

static void put_exclusive(FILE *out, const struct ph_section *section, const struct counts *own) {
    if (section->overlaps || !section->has_children || section->left_open) {
        put_text(out, "self",
                 section->overlaps       ? "overlap"
                 : section->has_children ? "open"
                                         : "all");
        return;
    }
    fputs(" self=part", out);
    put_seconds(out, "self_seconds", section->ticks - section->inner_ticks);
    for (int i = 0; i < own->count; i++)
        fprintf(out, "%s%s:%" PRIu64, i ? ";" : " self_counts=", own->at[i].name,
                own->at[i].total - own->at[i].inner);
}

static void put_row(struct writer *writer, const struct ph_thread *thread,
                    struct ph_section *section) {
    const struct ph_session *session = writer->session;
    FILE *out = writer->out;
    struct counts counts = {0};
    fprintf(out, "# perf_helper section=%d thread=%d calls=%" PRIu64, section->id, thread->number,
            section->calls);
    if (section->calls)
        put_seconds(out, "seconds", section->ticks);
    if (thread->node >= 0)
        fprintf(out, " node=%d", thread->node);
    if (section->parent_id >= 0)
        fprintf(out, " parent=%d", section->parent_id);
    fputs(section->many_parents ? " parents=many" : "", out);
    fputs(section->team ? " team=1" : "", out);
    if (section->left_open) {
        fputs(" open=1", out);
        ph_misuse(PH_LEFT_OPEN, section->id);
    }
    if (section->calls) {
        collect_own(&counts, &session->events, thread, section);
        put_exclusive(out, section, &counts);
    }
    if (section->calls && session->uncore && !writer->host_counts_written[section->id]) {
        writer->host_counts_written[section->id] = true;
        collect_host(&counts, &session->events, section->id);
        put_seconds(out, "host_seconds", ph_uncore_ticks(section->id));
    }
    put_text(out, "gap", counts.gap ? ph_problem_code(counts.gap) : NULL);
    put_text(out, "name", session->names[section->id]);
    end_line(writer, '=');

    for (int i = 0; i < counts.count; i++) {
        fprintf(out, "Measured counts for %s %" PRIu64 " section %d thread %d", counts.at[i].name,
                counts.at[i].total, section->id, thread->number);
        end_line(writer, ' ');
    }
}

static void put_notes(const struct writer *writer) {
    ph_note_misuse();
    for (const struct ph_note *note = ph_notes(); note; note = note->next) {
        if (note->logged)
            continue;
        fprintf(writer->out, "# perf_helper note=%s", ph_problem_code(note->problem));
        put_text(writer->out, "text", note->text);
        end_line(writer, '=');
    }
}

char *ph_log_block(const struct ph_session *session) {
    char *block = NULL;
    size_t length;
    struct writer writer = {.out = open_memstream(&block, &length), .session = session};
    if (!writer.out)
        return NULL;
    put_header(&writer);
    for (int place = 0; place < session->events.count; place++)
        put_event(&writer, &session->events.at[place]);
    for (int i = 0; i < session->threads.count; i++) {
        const struct ph_thread *thread = session->threads.all[i];
        for (int place = 0; place < thread->sections.count; place++) {
            struct ph_section *section = ph_section_at(&thread->sections, place);
            if (section->calls || section->left_open)
                put_row(&writer, thread, section);
        }
    }
    put_notes(&writer);
    fputs("# perf_helper end", writer.out);
    end_line(&writer, '=');

    bool whole = !ferror(writer.out);
    if (fclose(writer.out) == 0 && whole)
        return block;
    free(block);
    return NULL;
}
