#include "regions.h"

#include "other_threads.h"

#include <pthread.h>
#include <stdatomic.h>

PER_THREAD int ph_region_depth;
PER_THREAD bool ph_opening_team;

static PER_THREAD uint64_t unrecorded_measuring_ticks;
static atomic_int outermost_regions;
static atomic_bool had_concurrent_regions;

// The longest work of any thread in one call tells imbalance from the runtime's own cost, even
// where the slow thread changes from call to call. It is kept for outermost regions.
static _Atomic uint64_t longest_work;
static PER_THREAD uint64_t work_began; // moved on by each wait, so that waits do not count

void ph_add_barrier_wait(uint64_t ticks) {
    ph_core->add_total(PH_BARRIER_TICKS, ticks);
    if (ph_region_depth == 1)
        work_began += ticks;
}

bool ph_worker_start(int id, bool background) {
    ph_core->set_background(background);
    bool started = ph_core->is_recording() && ph_auto_start(id);
    if (started && ph_region_depth++ == 0)
        work_began = ph_ticks();
    return started;
}

// Ignoring a gain of under 0.4% spares a large team most writes to this shared word.
void ph_worker_arrive(uint64_t now) {
    uint64_t work = now - work_began, longest = longest_work;
    while (work > longest + longest / 256 &&
           !atomic_compare_exchange_weak(&longest_work, &longest, work))
        continue;
}

void ph_worker_stop(int id) {
    ph_region_depth--;
    if (ph_core->is_recording())
        ph_core->stop(id);
}

bool ph_region_open(int id, uint64_t *began) {
    static atomic_bool has_opened_any;
    uint64_t before = ph_ticks();
    if (!has_opened_any) {
        ph_core->find_openmp();
        has_opened_any = true;
    }
    bool started = ph_auto_start(id);
    *began = ph_ticks();
    unrecorded_measuring_ticks += *began - before;
    if (started && ph_region_depth++ == 0) {
        work_began = *began;
        if (outermost_regions++ > 0)
            had_concurrent_regions = true;
    }
    return started;
}

void ph_region_close(int id, uint64_t ended) {
    if (--ph_region_depth == 0) {
        outermost_regions--;
        uint64_t own = ended - work_began, others = longest_work;
        longest_work = 0;
        ph_core->add_total(PH_LONGEST_WORK_TICKS, own > others ? own : others);
    }
    if (!ph_core->is_recording())
        return;
    ph_core->stop(id);
    ph_core->add_call(ph_measuring_id, unrecorded_measuring_ticks + ph_ticks() - ended);
    unrecorded_measuring_ticks = 0;
}

bool ph_had_concurrent_regions(void) {
    return had_concurrent_regions;
}

static void after_fork_in_child(void) {
    outermost_regions = ph_region_depth > 0;
    had_concurrent_regions = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}
