// The threads of a phase: they come, go, replace one another, and pause while the log is written.
#include "session.h"

static pthread_key_t thread_end;
static int live_threads, most_live_threads;

// Takes the ph_thread from its owner, and waits until that has left start or stop. A signal handler
// can keep it there for ever, and then the innermost call may be half added.
static bool take_from_owner(struct ph_thread *thread) {
    enum { NAP_NS = 50000, MOST_NAPS = 5000 };
    thread->owner->thread = NULL;
    for (int naps = 0; thread->owner->busy; naps++) {
        if (thread->owner == &ph_self || naps == MOST_NAPS)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
    return true;
}

bool ph_threads_pause(bool for_good) {
    bool all_paused = true;
    for (struct ph_thread *thread = ph_phase.threads; thread; thread = thread->next)
        if (thread->owner)
            thread->owner->thread = NULL;
    for (struct ph_thread *thread = ph_phase.threads; thread; thread = thread->next) {
        if (!thread->owner || take_from_owner(thread))
            continue;
        all_paused = false;
        if (for_good && !thread->innermost->gap)
            thread->innermost->gap = PH_INTERRUPTED;
    }
    return all_paused;
}

void ph_threads_resume(void) {
    for (struct ph_thread *thread = ph_phase.threads; thread; thread = thread->next)
        if (thread->owner && !ph_deferred_signal)
            thread->owner->thread = thread;
}

static void release(struct ph_thread *thread) {
    ph_paths_leave(thread);
    ph_sampler_remove_thread(thread);
    ph_group_close(&thread->group, false);
    ph_observe_thread(thread, false);
    thread->owner->thread = NULL;
    thread->owner = NULL;
    live_threads--;
}

static void on_thread_end(void *unused) {
    (void)unused;
    ph_lock();
    struct ph_thread *thread = ph_self.thread;
    char load[128];
    if (thread && ph_read_line(load, sizeof load, "/proc/loadavg") && strchr(load, ' '))
        thread->last_pid = strtol(strrchr(load, ' '), NULL, 10);
    if (thread)
        release(thread);
    ph_unlock();
}

// A runtime ends workers and starts new ones for the same slots, and the old one may linger.
static bool take_over_slot(struct ph_thread *holder) {
    if (!holder->owner)
        return true;
    bool idle = holder->slot > 0 && take_from_owner(holder);
    for (struct ph_path *open = idle ? holder->innermost : NULL; open; open = open->outer)
        idle = idle && (open->call.by_team || !open->outer);
    holder->owner->thread = holder;
    if (idle) {
        holder->owner->displaced = true;
        release(holder);
    }
    return idle;
}

// The ph_thread that the caller can continue: that of its slot. A thread without a slot takes the
// least used one whose owner had ended before the caller was made. Thread ids tell that order.
static struct ph_thread *find_predecessor(long *slot, long tid) {
    enum { RECENT_PIDS = 4096 };
    struct ph_thread *found = NULL;
    for (struct ph_thread *each = ph_phase.threads; each && *slot >= 0; each = each->next) {
        if (each->slot == *slot && take_over_slot(each))
            return each;
        if (each->slot == *slot)
            *slot = -1;
    }
    for (struct ph_thread *each = ph_phase.threads; each && *slot < 0; each = each->next) {
        bool coexisted = tid <= each->last_pid && tid > each->last_pid - RECENT_PIDS;
        if (each->slot < 0 && !each->owner && !coexisted && (!found || each->uses < found->uses))
            found = each;
    }
    return found;
}

// Assigns event sets round-robin. Each round starts one set later, so that a regular pattern in the
// work, the NUMA nodes or the ranks does not always fall on the same set.
static int assign_set(long slot) {
    long sets = ph_phase.events.sets, rank = MAX(ph_phase.launch.rank, 0);
    long turn = slot >= 0 && slot < PH_NESTED_SLOTS ? slot : live_threads;
    long team_size = ph_has_openmp() ? ph_phase.team_size : 1;
    if (team_size >= sets)
        return (int)((turn + turn / sets + rank + rank / sets) % sets);
    // A round spans several small teams. Each rank starts with a different thread of its team.
    turn = rank * team_size + (turn < team_size ? (turn + rank) % team_size : turn);
    return (int)((turn + turn / sets) % sets);
}

static struct ph_thread *add_thread(long slot, int set, int events) {
    struct ph_arena memory = {0};
    struct ph_thread *thread = ph_allocate(&memory, sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (struct ph_thread){.slot = slot,
                                 .event_pairs = (events + 1) / 2,
                                 .memory = memory,
                                 .set = set,
                                 .reads_host = ph_phase.reads_host};
    ph_paths_reset(thread); // The first chunk has room for this.
    unsigned node;
    thread->node = syscall(SYS_getcpu, NULL, &node, NULL) == 0 ? (int)node : -1;
    struct ph_thread **link = &ph_phase.threads;
    while (*link && (unsigned long)(*link)->slot <= (unsigned long)slot)
        link = &(*link)->next;
    thread->next = *link;
    return *link = thread;
}

// Returns why the group lacks events that the first thread counts.
static enum ph_message open_counters(struct ph_group *group, int set) {
    struct ph_events *events = &ph_phase.events;
    struct ph_refusal missing = {0};
    bool is_first = !ph_phase.threads;
    // The first thread tries every set, and so learns what this machine refuses.
    for (int other = 0; is_first && events->sets > 1 && other < events->sets; other++) {
        ph_group_open(group, events, other, &ph_phase.cpu, NULL);
        ph_group_close(group, false);
    }
    ph_group_open(group, events, set, &ph_phase.cpu, is_first ? NULL : &missing);
    if (is_first)
        ph_phase.read_path = group->first_routine ? "user" : group->count ? "syscall" : "none";
    // How many descriptors are needed is known only at the end.
    if (missing.cause && missing.cause != PH_NO_DESCRIPTOR)
        ph_say_as(ph_wording[missing.cause].code, "Some threads count fewer events. %s",
                  missing.reason);
    return missing.cause;
}

void ph_thread_join(long slot) {
    bool is_worker = slot > 0 || ph_self.is_worker;
    long tid = syscall(SYS_gettid);
    slot = ph_self.displaced ? -1 : slot;
    struct ph_thread *thread = find_predecessor(&slot, tid);
    int set = thread ? thread->set : assign_set(slot);
    struct ph_group group;
    enum ph_message missing = open_counters(&group, set);
    if (!thread)
        thread = add_thread(slot, set, group.count);
    else if (thread->group.count != group.count ||
             memcmp(thread->group.members, group.members, group.count) != 0)
        thread = add_thread(-1, set, group.count);
    if (!thread) {
        ph_group_close(&group, false);
        ph_say(PH_NO_MEMORY);
        return;
    }
    thread->group = group;
    thread->missing = missing;
    thread->is_worker = is_worker;
    thread->uses++;
    thread->owner = &ph_self;
    thread->tid = tid;
    ph_observe_thread(thread, true);
    pthread_getcpuclockid(pthread_self(), &thread->cpu_clock);
    pthread_setspecific(thread_end, thread);
    ph_sampler_add_thread(thread);
    if (!is_worker)
        ph_self.context = thread->slot == 0 ? &ph_serial : &ph_no_context;
    ph_self.thread = thread;
    live_threads++;
    most_live_threads = MAX(most_live_threads, live_threads);
}

bool ph_threads_begin(void) {
    live_threads = most_live_threads = 0;
    return pthread_key_create(&thread_end, on_thread_end) == 0;
}

void ph_threads_explain_shortages(void) {
    bool descriptors = false, locked_memory = false;
    int events = 0;
    for (const struct ph_thread *thread = ph_phase.threads; thread; thread = thread->next) {
        descriptors |= thread->missing == PH_NO_DESCRIPTOR;
        locked_memory |= thread->group.map_failed;
        events = MAX(events, thread->group.count);
    }
    long needed = (long)most_live_threads * events;
    if (descriptors)
        ph_say(PH_DESCRIPTORS, most_live_threads, events, needed,
               ph_descriptor_limit_for(needed, 0));
    if (locked_memory)
        ph_say(PH_LOCKED_MEMORY, most_live_threads, events, needed * sysconf(_SC_PAGESIZE) / 1024);
}

void ph_threads_end(bool forked, bool all_paused) {
    for (struct ph_thread *thread = ph_phase.threads, *next; thread && all_paused; thread = next) {
        next = thread->next;
        ph_group_close(&thread->group, forked);
        if (!forked) // A child's paths continue its parent's.
            ph_arena_free(thread->memory);
    }
    ph_phase.threads = NULL;
    pthread_key_delete(thread_end);
}
