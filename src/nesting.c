// Interprets a thread's tree for the log: which open calls missed their stop, and who called whom.
#include "session.h"

enum { LONGEST_PATH = 8 * PH_DEPTH };

// In recursion such as A, B, A, the inner A's time is also in B's. Neither then has a self time.
static void mark_mutual_recursion(struct ph_path *reentry) {
    struct ph_path *first = reentry;
    bool mutual = false;
    for (; first->is_reentry || first->section != reentry->section; first = first->outer)
        mutual |= first->section && first->section != reentry->section;
    for (struct ph_path *each = reentry; mutual && !first->missed_stop && each != first->outer;
         each = each->outer)
        each->mixed = true;
}

// An open call missed its stop if it was entered again, or outlived its thread or the call around
// it. At a normal exit, a marked call also did if it has a child that its earlier calls never had.
void ph_find_missed_stops(const struct ph_thread *thread, int occasion) {
    for (struct ph_path *path = thread->paths; path; path = path->next)
        path->open = path->missed_stop = false;
    for (struct ph_path *path = thread->innermost; path->outer; path = path->outer) {
        path->open = path->section;
        path->missed_stop =
            path->open && (path->call.reentered || path->call.orphaned || path->call.origin);
        bool comparable = occasion == PH_ORDERLY_END && path->calls && path->open &&
                          path->section->kind == PH_MARKED;
        for (struct ph_path *child = path->first_child; child; child = child->next_sibling)
            path->missed_stop |= comparable && child->calls && child->first_seen >= path->began;
    }
    // A re-entry is a call of its own if the call around it never stopped.
    for (struct ph_path *path = thread->paths; path; path = path->next) {
        path->is_call =
            path->is_reentry ? ph_is_within_open_call(thread, path) : path->section != NULL;
        if (path->is_reentry && path->calls && !path->is_call)
            mark_mutual_recursion(path);
    }
}

// The nearest call around a path that it belongs in, or NULL.
static struct ph_path *caller_of(const struct ph_path *path, bool on_its_thread) {
    int to_skip = 0;
    struct ph_path *above;
    for (const struct ph_path *step = path; (above = on_its_thread ? step->outer : step->parent);
         step = above) {
        to_skip = MAX(to_skip - 1, step->skip_levels);
        if (above->section && !to_skip && !(above->missed_stop && path->first_seen >= above->began))
            break;
    }
    return above;
}

// Gives the sections of a path, outermost first and each once, and returns how many there are.
int ph_trace_path(const struct ph_path *path, struct ph_section ***sections) {
    static struct ph_section *found[LONGEST_PATH];
    int first = LONGEST_PATH, count = 0;
    struct ph_section *own = path->section;
    for (const struct ph_path *step = path; step && first > 0; step = caller_of(step, false))
        found[--first] = step->section;
    for (int i = first; i < LONGEST_PATH; i++)
        found[i]->listed = false;
    for (int i = first; !own->listed; i++) {
        if (!found[i]->listed)
            found[count++] = found[i];
        found[i]->listed = true;
    }
    *sections = found;
    return count;
}

// Lists each path under its section, and under the section whose self values leave it out.
void ph_list_paths_by_section(const struct ph_thread *thread) {
    for (struct ph_path *path = thread->paths; path; path = path->next) {
        if (!path->section || !(path->calls || path->open || path->reentries))
            continue;
        path->next_of_section = path->section->paths;
        path->section->paths = path;
        struct ph_path *caller = caller_of(path, true);
        while (caller && !caller->is_call)
            caller = caller_of(caller, true);
        if (caller && path->is_call && !path->section->time_only) {
            path->next_of_inner = caller->section->inner;
            caller->section->inner = path;
        }
    }
}
