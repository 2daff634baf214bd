/* The K and FX10 markers, measured by perf_helper. This is not Fujitsu's own header. */
#ifndef FJ_TOOL_FJCOLL_H
#define FJ_TOOL_FJCOLL_H

#ifdef __cplusplus
extern "C" {
#endif

void start_collection(const char *name);
void stop_collection(const char *name);

#ifdef __cplusplus
}
#endif

#endif
