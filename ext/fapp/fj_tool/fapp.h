/* fapp's markers, measured by perf_helper. This is not Fujitsu's own header. */
#ifndef FJ_TOOL_FAPP_H
#define FJ_TOOL_FAPP_H

#ifdef __cplusplus
extern "C" {
#endif

/* The section is named `NAME NUMBER`. Every level is measured. */
void fapp_start(const char *name, int number, int level);
void fapp_stop(const char *name, int number, int level);

#ifdef __cplusplus
}
#endif

#endif
