/* PAPI's high-level API, measured by perf_helper. This is not PAPI's own header. */
#ifndef PAPI_H
#define PAPI_H

/* Programs rely on getting these from PAPI's header. */
#include <limits.h>
#include <signal.h>
#include <sys/types.h>

#define PAPI_OK 0
#define PAPI_EINVAL (-1)
#define PAPI_NOT_INITED 0
#define PAPI_LOW_LEVEL_INITED 1
#define PAPI_HIGH_LEVEL_INITED 2
#define PAPI_VER_CURRENT 0x07000000
#define PAPI_MIN_STR_LEN 64
#define PAPI_MAX_STR_LEN 128
#define PAPI_2MAX_STR_LEN 256
#define PAPI_HUGE_STR_LEN 1024

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

int PAPI_hl_region_begin(const char *region);
int PAPI_hl_region_end(const char *region);
char *PAPI_strerror(int code);
void PAPI_perror(const char *prefix);
int PAPI_is_initialized(void); /* Always PAPI_HIGH_LEVEL_INITED. */

/* These succeed and do nothing. */
int PAPI_hl_read(const char *region);
int PAPI_hl_stop(void);
int PAPI_library_init(int version);
int PAPI_thread_init(unsigned long (*thread_id)(void));
void PAPI_shutdown(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
