/* LIKWID's marker API, measured by perf_helper. This is not LIKWID's own header. */
#ifndef LIKWID_MARKER_H
#define LIKWID_MARKER_H

/* Programs rely on getting these from LIKWID's header. */
#include <errno.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

void likwid_markerInit(void);
void likwid_markerThreadInit(void);
void likwid_markerClose(void);
int likwid_markerRegisterRegion(const char *tag);
int likwid_markerStartRegion(const char *tag);
int likwid_markerStopRegion(const char *tag);

/* The CPU that the caller runs on. The next two bind the caller to a CPU, and return 1 if they can.
 */
int likwid_getProcessorId(void);
int likwid_pinThread(int cpu);
int likwid_pinProcess(int cpu);

/* These do nothing, and each says so once. GetRegion gives no events and a time of NaN. */
void likwid_markerGetRegion(const char *tag, int *event_count, double *events, double *seconds,
                            int *calls);
int likwid_markerResetRegion(const char *tag);
int likwid_markerWriteFile(const char *path);
void likwid_markerNextGroup(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#ifdef LIKWID_PERFMON
#define LIKWID_MARKER_INIT likwid_markerInit()
#define LIKWID_MARKER_THREADINIT likwid_markerThreadInit()
#define LIKWID_MARKER_CLOSE likwid_markerClose()
#define LIKWID_MARKER_REGISTER(tag) likwid_markerRegisterRegion(tag)
#define LIKWID_MARKER_START(tag) likwid_markerStartRegion(tag)
#define LIKWID_MARKER_STOP(tag) likwid_markerStopRegion(tag)
#define LIKWID_MARKER_GET(tag, event_count, events, seconds, calls)                                \
    likwid_markerGetRegion(tag, event_count, events, seconds, calls)
#define LIKWID_MARKER_RESET(tag) likwid_markerResetRegion(tag)
#define LIKWID_MARKER_WRITE_FILE(path) likwid_markerWriteFile(path)
#define LIKWID_MARKER_SWITCH likwid_markerNextGroup()
#else
#define LIKWID_MARKER_INIT
#define LIKWID_MARKER_THREADINIT
#define LIKWID_MARKER_CLOSE
#define LIKWID_MARKER_REGISTER(tag)
#define LIKWID_MARKER_START(tag)
#define LIKWID_MARKER_STOP(tag)
#define LIKWID_MARKER_GET(tag, event_count, events, seconds, calls)
#define LIKWID_MARKER_RESET(tag)
#define LIKWID_MARKER_WRITE_FILE(path)
#define LIKWID_MARKER_SWITCH
#endif

/* Markers for GPUs measure nothing, as in LIKWID when its GPU support is off. */
#define NVMON_MARKER_INIT
#define NVMON_MARKER_THREADINIT
#define NVMON_MARKER_SWITCH
#define NVMON_MARKER_CLOSE
#define NVMON_MARKER_REGISTER(tag)
#define NVMON_MARKER_START(tag)
#define NVMON_MARKER_STOP(tag)
#define NVMON_MARKER_RESET(tag)
#define NVMON_MARKER_GET(...)
#define NVMON_MARKER_WRITE_FILE(path)

#define ROCMON_MARKER_INIT
#define ROCMON_MARKER_THREADINIT
#define ROCMON_MARKER_SWITCH
#define ROCMON_MARKER_CLOSE
#define ROCMON_MARKER_REGISTER(tag)
#define ROCMON_MARKER_START(tag)
#define ROCMON_MARKER_STOP(tag)
#define ROCMON_MARKER_RESET(tag)
#define ROCMON_MARKER_GET(...)
#define ROCMON_MARKER_WRITE_FILE(path)

#define LIKWID_NVMARKER_INIT
#define LIKWID_NVMARKER_THREADINIT
#define LIKWID_NVMARKER_SWITCH
#define LIKWID_NVMARKER_CLOSE
#define LIKWID_NVMARKER_REGISTER(tag)
#define LIKWID_NVMARKER_START(tag)
#define LIKWID_NVMARKER_STOP(tag)
#define LIKWID_NVMARKER_RESET(tag)
#define LIKWID_NVMARKER_GET(...)
#define LIKWID_NVMARKER_WRITE_FILE(path)

#endif
