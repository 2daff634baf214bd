/* PAPI's high-level API, measured by perf_helper. This is not PAPI's own header. */
#ifndef PAPI_H
#define PAPI_H

#define PAPI_OK 0
#define PAPI_EINVAL (-1)
#define PAPI_NOT_INITED 0
#define PAPI_LOW_LEVEL_INITED 1
#define PAPI_HIGH_LEVEL_INITED 2
#define PAPI_VER_CURRENT 0x07000000

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

int PAPI_hl_region_begin(const char *region);
int PAPI_hl_region_end(const char *region);
char *PAPI_strerror(int code);
void PAPI_perror(const char *prefix);
int PAPI_is_initialized(void); /* It always is. */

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
