# make [COMPILER=gcc|acfl|fj|llvm|nvhpc] [O=output folder]; see docs/install.md.

VERSION := $(shell sed -n 's/.*PERF_HELPER_VERSION "\(.*\)"/\1/p' perf_helper.h)
SONAME := libperf_helper.so.0
O ?= .
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
PYTHON ?= python3
CFLAGS ?= -O2 -g
FFLAGS ?= -O2
OPENMP ?= -fopenmp

preset_gcc := gcc gfortran
preset_acfl := armclang armflang
# Fugaku's login nodes have the cross compilers, and its compute nodes the native ones.
preset_fj = $(if $(shell command -v fccpx >/dev/null || command -v fcc),fcc frt,fccpx frtpx)
# nvc may ignore the register variables of the library's system calls, and say nothing.
preset_nvhpc := gcc nvfortran
preset_llvm = clang $(notdir $(firstword $(shell command -v flang || command -v flang-new || \
    ls -v /usr/bin/flang-new-[0-9]* 2>/dev/null | tail -n 1) flang))
ifdef COMPILER
  ifeq ($(preset_$(COMPILER)),)
    $(error COMPILER is gcc, acfl, fj, llvm or nvhpc, not $(COMPILER))
  endif
  CC := $(word 1,$(preset_$(COMPILER)))
  FC := $(word 2,$(preset_$(COMPILER)))
else ifeq ($(origin FC),default)
  FC := gfortran
endif
ifeq ($(COMPILER),fj)
  # Clang mode understands GNU inline assembly. Only the example takes -Kopenmp: the library
  # finds whichever runtime the program has.
  PRESET_CFLAGS := -Nclang
  OPENMP := -Kopenmp
endif

SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. -Isrc -Ianal/perf_helper/data -Wall -Wextra
COMPILE = $(CC) $(PRESET_CFLAGS) $(SOURCE_FLAGS) -pthread -fPIC -fvisibility=hidden \
    $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(PRESET_CFLAGS) -pthread $(CFLAGS) $(LDFLAGS)
OBJ := $(O)/build/obj
objects = $(patsubst %.c,$(OBJ)/%.o,$(1))
LIBRARY_OBJECTS := $(call objects,perf_helper.c $(wildcard src/*.c ext/sample/*.c))
HEADERS := perf_helper.h $(wildcard src/*.h src/*.def tools/*.h tools/*.def anal/perf_helper/data/*.def)
HAVE_FC := $(shell command -v $(firstword $(FC)) 2>/dev/null)

.PHONY: all libraries module extensions install uninstall clean always
all: libraries module extensions $(O)/perf-helper-doctor
libraries: $(O)/libperf_helper.so $(O)/libperf_helper.a

# Rewritten only when the commands change, so that a cross build never reuses native objects.
$(OBJ)/commands: export COMMANDS = $(COMPILE) $(LDFLAGS) $(FC) $(FFLAGS)
$(OBJ)/commands: always
	@mkdir -p $(OBJ)/src $(OBJ)/tools
	@echo "$$COMMANDS" | cmp -s - $@ || echo "$$COMMANDS" >$@

$(OBJ)/%.o: %.c $(HEADERS) $(OBJ)/commands
	$(COMPILE) -c $< -o $@

# Sanitizers call sigaction before they are ready.
$(OBJ)/src/sigaction.o: private override CFLAGS := $(filter-out -fsanitize=%,$(CFLAGS))

# nodelete: after a dlclose, ending threads would still call into the library.
$(O)/libperf_helper.so: $(LIBRARY_OBJECTS)
	$(LINK) -shared -Wl,-soname,$(SONAME) -Wl,-z,nodelete -Wl,-z,now -Wl,-Bsymbolic-functions \
	    $^ -o $@
	ln -sf libperf_helper.so $(O)/$(SONAME)

$(O)/libperf_helper.a: $(LIBRARY_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

ifneq ($(HAVE_FC),)
module: $(O)/perf_helper_mod.mod
else
module:
	@echo "No Fortran compiler ($(FC)): skipping perf_helper_mod.mod. Set FC to build it."
endif

$(O)/perf_helper_mod.mod: perf_helper_mod.f90 $(OBJ)/commands
	rm -f $@
	cd $(O) && $(FC) $(FFLAGS) -c "$(CURDIR)/$<" -o build/obj/perf_helper_mod.o

$(O)/perf-helper-doctor: $(call objects,$(wildcard tools/doctor*.c)) $(O)/libperf_helper.a
	$(LINK) $^ -o $@

$(O)/perf-helper-selftest: $(call objects,$(wildcard tools/selftest*.c)) $(O)/libperf_helper.a
	$(LINK) $^ -o $@

# For scripts/hardware-check.sh.
$(O)/perf-helper-check-kernels: tools/check_kernels.c $(OBJ)/tools/selftest_kernels.o \
    $(O)/libperf_helper.a
	$(COMPILE) $(OPENMP) $(LDFLAGS) $^ -o $@

clean:
	rm -rf $(O)/build $(O)/libperf_helper.* $(O)/perf_helper_mod.mod $(O)/perf-helper-doctor \
	    $(O)/perf-helper-selftest $(O)/perf-helper-check-kernels $(O)/extensions

include ext/ext.mk
include packaging/install.mk
-include scripts/develop.mk
