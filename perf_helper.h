/* perf_helper: hardware counts, time and calls for marked sections of a program.
 *
 * PERF_EVENTS chooses the events. Calls return 0, or -1 when misused. An event that cannot be
 * counted is no error: it is explained on stderr and in the log, and the program runs on. */
#ifndef PERF_HELPER_H
#define PERF_HELPER_H

#define PERF_HELPER_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Call once, outside parallel regions. Under PERF_STRICT=1 it ends the program if a requested
 * event cannot be counted. After perf_finalize it begins a new phase of the same run. */
int perf_initialize(void);

/* Measure the calling thread. Ids are 0 to 99, or come from perf_section_id. Sections may nest,
 * overlap and recurse. */
int perf_start_section(int id);
int perf_stop_section(int id);

/* From serial code: start or stop the section on every thread of the OpenMP team. */
int perf_start_team_section(int id);
int perf_stop_team_section(int id);

/* The id of the section of this name, made on first use, from any thread. It is never 0 to 99,
 * and stays valid after perf_finalize. The name is copied, and may have 1 to 127 bytes. */
int perf_section_id(const char *name);

/* Label a section in reports. The name is copied, and may have up to 127 bytes. */
int perf_name_section(int id, const char *name);

/* Write the results to stdout or PERF_OUTPUT. Without this call they are written at exit. */
void perf_finalize(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}

extern "C++" {
namespace perf_helper {
/* Measures a block, however it is left: perf_helper::scope guard("solve"); */
class scope {
  public:
    explicit scope(int id) : id_(id) {
        perf_start_section(id_);
    }
    explicit scope(const char *name) : id_(perf_section_id(name)) {
        perf_start_section(id_);
    }
    ~scope() {
        perf_stop_section(id_);
    }

  private:
    scope(const scope &); /* A copy would stop the section twice. */
    scope &operator=(const scope &);
    int id_;
};
} // namespace perf_helper
}
#endif

#endif
