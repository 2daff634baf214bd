/* LIKWID's marker API, measured by perf_helper. This is not LIKWID's own header. */
#ifndef LIKWID_MARKER_H
#define LIKWID_MARKER_H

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

/* These have no counterpart: each says so once. GetRegion gives no events and a time of NaN. */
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

#endif
