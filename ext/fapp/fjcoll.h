/* Where programs for the K computer look for this header. */
#include "fj_tool/fjcoll.h"
