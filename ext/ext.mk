# The libraries that a user opts into. They go in a folder of their own, with one subfolder for each
# tool's markers, so that a compiler finds them only when it is told to.

EXT := $(O)/extensions
MARKER_TOOLS := likwid fapp papi
# For lint. Not ext/papi, since the benchmarks need the real papi.h.
EXT_INCLUDES := -Iext -Iext/likwid -Iext/fapp -DLIKWID_PERFMON
EXT_HEADERS := $(wildcard ext/*.h ext/*/*.h ext/*/*/*.h ext/*/*.def)
marker_library = $(EXT)/$(1)/libperf_helper_$(1).so

# --auto has a few lines of assembly, for AArch64 and x86-64 alone.
OTHER_CPU := $(filter arm-% armv% i386% i686% mips% powerpc% ppc% riscv% s390% loong%, \
    $(shell $(CC) $(PRESET_CFLAGS) -dumpmachine 2>/dev/null))

.PHONY: extensions
extensions: $(if $(OTHER_CPU),,$(EXT)/libperf_helper_auto.so) \
    $(foreach tool,$(MARKER_TOOLS),$(call marker_library,$(tool))) \
    $(patsubst ext/%,$(EXT)/%,$(wildcard $(MARKER_TOOLS:%=ext/%/*.h) ext/fapp/fj_tool/*.h)) \
    $(EXT)/papi/fpapi.h $(EXT)/papi/f77papi.h $(EXT)/papi/f90papi.h \
    $(EXT)/likwid/likwid.f90 $(if $(HAVE_FC),$(EXT)/likwid/likwid.mod) \
    $(EXT)/likwid/liblikwid.so $(EXT)/fapp/libfjprof.so $(EXT)/papi/libpapi.so

$(OBJ)/ext/%.o: ext/%.c $(HEADERS) $(EXT_HEADERS) $(OBJ)/commands
	@mkdir -p $(@D)
	$(COMPILE) -Iext -c $< -o $@

# The core is built in, so that one file is all that LD_PRELOAD needs.
$(EXT)/libperf_helper_auto.so: $(call objects,$(wildcard ext/auto/*.c)) $(LIBRARY_OBJECTS) \
    ext/auto/versions.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,nodelete -Wl,-z,now -Wl,-Bsymbolic-functions \
	    -Wl,--version-script=ext/auto/versions.map $(filter %.o,$^) -ldl -o $@

# libperf_helper.so is two folders up in a checkout, a wheel and an installation alike.
define MARKER_RULE
$(call marker_library,$(1)): $(OBJ)/ext/$(1)/$(1).o $(OBJ)/src/sigaction.o $(O)/libperf_helper.so
	@mkdir -p $$(@D)
	$$(LINK) -shared -Wl,-soname,$$(@F) -Wl,-rpath,'$$$$ORIGIN/../..' $$^ -o $$@
endef
$(foreach tool,$(MARKER_TOOLS),$(eval $(call MARKER_RULE,$(tool))))

# Linker scripts, so that a makefile's own -llikwid or -lpapi leads to our library.
$(EXT)/likwid/liblikwid.so $(EXT)/fapp/libfjprof.so $(EXT)/papi/libpapi.so:
	@mkdir -p $(@D)
	echo 'INPUT(-lperf_helper_$(notdir $(@D)))' >$@

$(EXT)/%: ext/%
	@mkdir -p $(@D)
	cp $< $@

$(EXT)/papi/f77papi.h $(EXT)/papi/f90papi.h: ext/papi/constants.inc
	@mkdir -p $(@D)
	cp $< $@

$(EXT)/papi/fpapi.h: ext/papi/macros.inc
	@mkdir -p $(@D)
	cp $< $@

$(EXT)/likwid/likwid.mod: $(EXT)/likwid/likwid.f90 $(OBJ)/commands
	rm -f $@
	cd $(@D) && $(FC) $(FFLAGS) -c likwid.f90 -o likwid.o && rm likwid.o
