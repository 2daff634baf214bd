// The samples of all threads, counted by section and address in one table of fixed size.
#include "sample.h"

enum {
    SLOTS = 1 << 15,
    MOST_PLACES = SLOTS * 3 / 4, // The rest is kept for the sections' totals.
    MOST_PROBES = 128,
    MOST_LOGGED = 4000, // Past this, the log leaves out the rarest places.
    LIST_BYTES = 3000,  // A line must reach a pipe in one piece.
    NO_CODE = UINT16_MAX,
};

struct place {
    int32_t section;
    uint32_t offset, caller_offset;
    uint16_t code, caller_code; // Indexes. A section's total has NO_CODE for both.
};

// Links are indexes, and slot 0 is never used.
struct slot {
    _Atomic uint64_t hash; // Of its place. 0 while it is free.
    struct place place;
    _Atomic uint32_t count;
    uint16_t next;                // The section's next place, or the next total.
    _Atomic uint16_t first_place; // Of a total.
};

static struct slot *slots;
static _Atomic uint16_t first_total;
static atomic_int place_count;
static atomic_bool has_news;

bool ph_table_reset(void) {
    // Populated, so that none of our page faults lands in a section.
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | (slots ? MAP_FIXED : 0);
    void *memory = mmap(slots, SLOTS * sizeof *slots, PROT_READ | PROT_WRITE, flags, -1, 0);
    first_total = 0;
    place_count = 0;
    slots = memory == MAP_FAILED ? NULL : memory;
    return slots;
}

static uint64_t mix(uint64_t word) {
    word = (word ^ word >> 31) * 0x9e3779b97f4a7c15;
    return word ^ word >> 29;
}

// Adds a sample to the slot of this place. A new slot joins `list`. NULL if there is no room.
static struct slot *count(struct place place, _Atomic uint16_t *list, bool may_add) {
    uint64_t halves[2];
    memcpy(halves, &place, sizeof halves);
    uint64_t hash = mix(mix(mix(halves[0])) + halves[1]) | 1;
    for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
        struct slot *slot = &slots[1 + (hash + probe) % (SLOTS - 1)];
        uint64_t found = slot->hash;
        if (!found && !may_add)
            break;
        if (!found && atomic_compare_exchange_strong(&slot->hash, &found, hash)) {
            slot->place = place;
            place_count++;
            while (!atomic_compare_exchange_weak(list, &slot->next, (uint16_t)(slot - slots)))
                continue;
        } else if (found != hash) {
            continue;
        }
        slot->count++;
        return slot;
    }
    return NULL;
}

// Without its file an address means nothing, so all such samples share one.
static uint32_t offset_in(const struct ph_code *code, uintptr_t address) {
    return code->size ? (uint32_t)(address - code->bias) : 0;
}

void ph_table_add(int section, uintptr_t address, const ucontext_t *context,
                  struct ph_stack stack) {
    struct place place = {section, .code = NO_CODE, .caller_code = NO_CODE};
    struct slot *total = count(place, &first_total, true);
    const struct ph_code *code = total ? ph_code_at(address) : NULL;
    has_news = true;
    if (!code)
        return;
    place.code = (uint16_t)code->index;
    place.offset = offset_in(code, address);
    uintptr_t call = code->is_runtime ? ph_find_caller(context, stack) : 0;
    const struct ph_code *caller = call ? ph_code_at(call) : NULL;
    if (caller) {
        place.caller_code = (uint16_t)caller->index;
        place.caller_offset = offset_in(caller, call);
    }
    count(place, &total->first_place, place_count < MOST_PLACES);
}

bool ph_sampler_has_news(void) {
    return has_news;
}

// The fewest samples that get a place into the log. One with a caller takes twice the room.
static uint32_t least_logged_count(void) {
    for (uint32_t least = 1;; least += 1 + least / 4) {
        int room = 0;
        for (int total = first_total; total; total = slots[total].next)
            for (int each = slots[total].first_place; each; each = slots[each].next)
                if (slots[each].count >= least)
                    room += slots[each].place.caller_code == NO_CODE ? 1 : 2;
        if (room <= MOST_LOGGED)
            return least;
    }
}

static char *put_field(char *text, char separator, uint32_t number) {
    *text = separator;
    return ph_put_number(text + 1, number, 10);
}

static char *put_place(char *text, const struct slot *slot, uint32_t samples) {
    text = put_field(text, ';', samples);
    text = put_field(put_field(text, ':', slot->place.code), ':', slot->place.offset);
    if (slot->place.caller_code == NO_CODE)
        return text;
    return put_field(put_field(text, ':', slot->place.caller_code), ':', slot->place.caller_offset);
}

// Threads go on sampling meanwhile, so each count is read once, and the total last.
static void write_section(const struct slot *total, uint32_t least) {
    static char list[LIST_BYTES + 5 * PH_NUMBER_SIZE];
    char number[PH_NUMBER_SIZE], *end = list;
    int id = total->place.section;
    ph_put_number(number, (uint32_t)id, 10);
    const char *section = id == PH_IN_SERIAL_CODE ? "serial" : id < 0 ? "other" : number;
    uint32_t listed = 0;
    for (int each = total->first_place; each; each = slots[each].next) {
        uint32_t samples = slots[each].count;
        if (samples < least)
            continue;
        if (end > list + LIST_BYTES) {
            ph_log_line("samples=%s at=%s", section, list + 1);
            end = list;
        }
        listed += samples;
        end = put_place(end, &slots[each], samples);
    }
    ph_log_line("samples=%s at=%s unlisted=%lu", section, end > list ? list + 1 : "",
                (unsigned long)(total->count - listed));
}

const char *ph_table_write(void) {
    has_news = false;
    uint32_t least = least_logged_count();
    for (int total = first_total; total; total = slots[total].next)
        write_section(&slots[total], least);
    static char builds[PH_MOST_RANGES * PH_NUMBER_SIZE];
    char *end = builds;
    const struct ph_code *code;
    for (int index = 0; (code = ph_code_by_index(index)); index++) {
        ph_log_line("module=%lu size=%ld modified=%ld file=%s", (unsigned long)code->build,
                    code->size, code->modified_ns, code->path);
        end = put_field(end, ',', code->build);
    }
    return builds + 1;
}
