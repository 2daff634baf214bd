# make install and make uninstall.

bin := $(DESTDIR)$(PREFIX)/bin
headers := $(DESTDIR)$(PREFIX)/include
lib := $(DESTDIR)$(LIBDIR)
cmake := $(lib)/cmake/perf_helper
extensions := $(lib)/perf_helper
FILL_IN = sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|'

install: all
	install -d "$(bin)" "$(headers)" "$(lib)/pkgconfig" "$(cmake)" "$(extensions)"
	install -m 644 perf_helper.h perf_helper_mod.f90 $(if $(HAVE_FC),$(O)/perf_helper_mod.mod) \
	    "$(headers)"
	install -m 644 $(O)/libperf_helper.a "$(lib)"
	install -m 755 $(O)/libperf_helper.so "$(lib)/libperf_helper.so.$(VERSION)"
	ln -sf libperf_helper.so.$(VERSION) "$(lib)/$(SONAME)"
	ln -sf $(SONAME) "$(lib)/libperf_helper.so"
	install -m 755 scripts/sweep.sh $(O)/perf-helper-doctor "$(bin)"
	cp -Rf $(O)/extensions/. "$(extensions)"
	chmod -R a+rX "$(extensions)"
	$(FILL_IN) packaging/perf_helper.pc.in >"$(lib)/pkgconfig/perf_helper.pc"
	$(FILL_IN) packaging/config.cmake.in >"$(cmake)/perf_helper-config.cmake"
	$(FILL_IN) packaging/config-version.cmake.in >"$(cmake)/perf_helper-config-version.cmake"
	@$(MAKE) --no-print-directory $(O)/perf-helper-selftest || \
	    echo "perf-helper-selftest does not build with $(CC): installing without it."
	[ ! -e $(O)/perf-helper-selftest ] || install -m 755 $(O)/perf-helper-selftest "$(bin)"

uninstall:
	rm -f "$(headers)/perf_helper.h" "$(lib)/pkgconfig/perf_helper.pc" \
	    $(foreach name,sweep.sh perf-helper-doctor perf-helper-selftest,"$(bin)/$(name)") \
	    $(foreach end,a so so.0 so.$(VERSION),"$(lib)/libperf_helper.$(end)") \
	    $(foreach end,f90 mod,"$(headers)/perf_helper_mod.$(end)") \
	    $(foreach name,config config-version,"$(cmake)/perf_helper-$(name).cmake")
	rm -rf "$(extensions)"
	-rmdir "$(cmake)"
