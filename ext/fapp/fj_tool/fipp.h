/* fipp's markers, measured by perf_helper. This is not Fujitsu's own header. */
#ifndef FJ_TOOL_FIPP_H
#define FJ_TOOL_FIPP_H

#ifdef __cplusplus
extern "C" {
#endif

/* The section is named `fipp`. */
void fipp_start(void);
void fipp_stop(void);

#ifdef __cplusplus
}
#endif

#endif
