// For Fortran.
#include "work.h"

void do_work(int units) {
    work(units);
}
