#include "threads.h"

#include <stdlib.h>
#include <string.h>

static bool make_room(struct ph_thread ***array, int *room, int needed) {
    if (needed <= *room)
        return true;
    struct ph_thread **grown = realloc(*array, 2 * (size_t)needed * sizeof(void *));
    if (!grown)
        return false;
    memset(grown + *room, 0, (2 * (size_t)needed - *room) * sizeof(void *));
    *array = grown;
    *room = 2 * needed;
    return true;
}

// A runtime ends workers when a team shrinks and starts new ones when it grows again.
// To the program, those are the same OpenMP thread.
static bool can_succeed(const struct ph_thread *old, const struct ph_group *group) {
    return old->ended && old->number > 0 && !old->sections.innermost &&
           old->group.count == group->count &&
           memcmp(old->group.members, group->members, (size_t)group->count) == 0;
}

static struct ph_thread *create(struct ph_threads *threads, int events, int number) {
    struct ph_thread *thread = aligned_alloc(_Alignof(struct ph_thread), sizeof *thread);
    if (!thread)
        return NULL;
    memset(thread, 0, sizeof *thread);
    if (!make_room(&threads->all, &threads->room, threads->count + 1) ||
        !ph_sections_allocate(&thread->sections, events)) {
        free(thread);
        return NULL;
    }
    unsigned node;
    thread->node = syscall(SYS_getcpu, NULL, &node, NULL) == 0 ? (int)node : -1;
    thread->number = number;
    thread->listed = true;
    if (number >= 0)
        threads->by_number[number] = thread;
    return threads->all[threads->count++] = thread;
}

struct ph_thread *ph_threads_add(struct ph_threads *threads, struct ph_group *group, int number) {
    struct ph_thread *thread = NULL;
    if (make_room(&threads->by_number, &threads->numbers, number + 1)) {
        struct ph_thread *holder = number >= 0 ? threads->by_number[number] : NULL;
        thread = holder && can_succeed(holder, group)
                     ? holder
                     : create(threads, group->count, holder ? -1 : number);
    }
    if (!thread) {
        ph_group_close(group);
        return NULL;
    }
    thread->group = *group;
    thread->ended = false;
    if (++threads->live > threads->most_live)
        threads->most_live = threads->live;
    return thread;
}

void ph_threads_leave(struct ph_threads *threads, struct ph_thread *thread) {
    if (!thread->listed) {
        free(thread);
        return;
    }
    ph_group_close(&thread->group);
    thread->ended = true;
    threads->live--;
    if (thread->number < 0)
        ph_sections_shrink(&thread->sections);
}

// Start and stop set `busy` before they look at `mode`, so once this sees it clear, the thread
// will not touch its totals again. A signal handler can keep it set for ever.
static bool wait_until_idle(const struct ph_thread *thread, const struct ph_thread *caller) {
    for (int waited_ms = 0; atomic_load(&thread->busy); waited_ms++) {
        if (thread == caller || waited_ms == 2000)
            return false;
        usleep(1000);
    }
    return true;
}

static int by_number(const void *a, const void *b) {
    return (*(struct ph_thread *const *)a)->number - (*(struct ph_thread *const *)b)->number;
}

void ph_threads_retire(struct ph_threads *threads, const struct ph_thread *caller, int first_free) {
    for (int i = 0; i < threads->count; i++) {
        atomic_store(&threads->all[i]->mode, PH_RETIRED);
        if (threads->all[i]->number >= first_free)
            first_free = threads->all[i]->number + 1;
    }
    for (int i = 0; i < threads->count; i++) {
        struct ph_thread *thread = threads->all[i];
        if (thread->number < 0)
            thread->number = first_free++;
        thread->stuck = !wait_until_idle(thread, caller);
        if (thread->stuck) // Its innermost section may be half updated.
            ph_sections_withhold(thread->sections.innermost, PH_LEFT_OPEN);
        else if (!thread->ended)
            ph_group_close(&thread->group);
        ph_sections_settle(&thread->sections);
    }
    if (threads->count > 0)
        qsort(threads->all, (size_t)threads->count, sizeof(void *), by_number);
}

void ph_threads_release(struct ph_threads *threads) {
    for (int i = 0; i < threads->count; i++) {
        struct ph_thread *thread = threads->all[i];
        thread->listed = false;
        if (!thread->stuck)
            free(thread->sections.memory);
        if (thread->ended)
            free(thread);
    }
    free(threads->all);
    free(threads->by_number);
    *threads = (struct ph_threads){0};
}

void ph_threads_forget(struct ph_threads *threads) {
    for (int i = 0; i < threads->count; i++) {
        struct ph_thread *thread = threads->all[i];
        thread->group.user.count = 0;
        if (!thread->ended)
            ph_group_close(&thread->group);
        thread->ended = true;
    }
    ph_threads_release(threads);
}
