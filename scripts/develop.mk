# demo, test, lint, bench and fuzz. Building the library needs none of this.

VENV := .venv
PY := $(VENV)/bin/python
PIP_INSTALL = pip install --quiet --disable-pip-version-check $(INSTALL_FLAGS)
FUZZ_SECONDS ?= 300
find = $(shell find bench examples ext scripts src tests tools -name '$(1)')
C_FILES = $(wildcard *.[ch]) $(call find,*.[ch])
C_SOURCES = $(filter %.c,$(C_FILES))
LINT_FLAGS = $(SOURCE_FLAGS) $(EXT_INCLUDES) -Werror -DWITH_MPI $(shell pkg-config --cflags mpich)
ARM_SOURCES = perf_helper.c $(wildcard src/*.c tools/*.c ext/sample/*.c)
# The files whose own code differs on arm64, with the headers that they bring in.
ARM_SPECIFIC = perf_helper.c $(shell grep -l __aarch64__ src/*.c tools/*.c ext/sample/*.c)

.PHONY: demo dependencies test lint bench fuzz sweep-sets

# Editable, so that the package uses the library that make builds here.
$(VENV)/installed-for-development: EXTRAS := [test,lint]
$(VENV)/installed $(VENV)/installed-for-development: pyproject.toml setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(PY) -m $(PIP_INSTALL) --editable '.$(EXTRAS)'
	touch $@ $(VENV)/installed

# The oldest supported pandas, on Python 3.9 where there is one.
build/oldest/installed:
	$(or $(OLDEST_PYTHON),$(PYTHON)) -m venv build/oldest
	build/oldest/bin/python -m $(PIP_INSTALL) --only-binary :all: \
	    'pandas==1.5.*' 'numpy<2' matplotlib jinja2 rich hypothesis playwright pytest pytest-xdist
	touch $@

$(O)/build/solver: examples/solver.c $(O)/libperf_helper.a
	$(CC) $(PRESET_CFLAGS) $(CFLAGS) $(OPENMP) -I. $^ -pthread $(LDFLAGS) -o $@

# The report repeats the library's messages, so they are shown only if the run fails.
demo:
	@echo "Building, and profiling examples/solver.c. The first time, this also makes $(VENV)." >&2
	@$(MAKE) -s all $(O)/perf-helper-selftest $(O)/build/solver $(VENV)/installed
	@scripts/sweep.sh $(O)/build/solver $$(nproc) >$(O)/build/demo.log 2>$(O)/build/demo.messages || \
	    { cat $(O)/build/demo.messages >&2; exit 1; }
	@$(PY) anal/anal.py $(O)/build/demo.log

dependencies:
	@scripts/install-dependencies.sh || \
	    echo "WARNING: some tools could not be installed; the tests that need them will be SKIPPED"
	@$(MAKE) --no-print-directory $(VENV)/installed-for-development

# More workers than two cores, since many tests sleep or wait for a launcher.
PYTEST_FLAGS ?= -q -n 3 --dist loadgroup --durations 10
test: dependencies
	$(PY) -m pytest $(PYTEST_FLAGS)

# The tests that reach most of the code that uses pandas, without the slow ones.
PANDAS_TESTS = $(patsubst %,tests/analyzer/test_%.py,aggregation batches damaged_logs formats job runs) \
    $(patsubst %,tests/reports/test_%.py,notebook scaling_output screen)
.PHONY: test-oldest
test-oldest: build/oldest/installed
	build/oldest/bin/python -m pytest -q -W ignore -m 'not builds and not hypothesis' \
	    tests/released $(PANDAS_TESTS)

lint: dependencies
	clang-format --dry-run -Werror $(C_FILES) $(call find,*.cpp)
	$(CC) $(LINT_FLAGS) -fopenmp -fsyntax-only $(C_SOURCES)
	aarch64-linux-gnu-gcc $(LINT_FLAGS) -fopenmp -fsyntax-only $(ARM_SOURCES)
	@mkdir -p build/lint
	gfortran -std=f2008 -Wall -Wextra -Werror -fopenmp -fsyntax-only -Jbuild/lint \
	    perf_helper_mod.f90 $(wildcard bench/*.f90 examples/*.f90 tests/*/*.f90) \
	    ext/likwid/likwid.f90 tests/ext/programs/known.f90 tests/samples/programs/shares.f90
	echo $(C_SOURCES) | xargs -P 2 -n 8 sh -c 'clang-tidy --quiet "$$@" -- $(LINT_FLAGS) -fopenmp' -
	echo $(ARM_SPECIFIC) | xargs -P 2 -n 2 \
	    sh -c 'clang-tidy --quiet "$$@" -- $(LINT_FLAGS) --target=aarch64-linux-gnu' -
	shellcheck .ci/run $(call find,*.sh)
	$(VENV)/bin/ruff format --check --quiet .
	$(VENV)/bin/ruff check --quiet .
	$(VENV)/bin/mypy

BENCH ?= library auto sampling advice analyzer
bench: dependencies all
	-scripts/install-dependencies.sh --second-kernel
	for name in $(BENCH); do PYTHONPATH=anal:tests $(PY) bench/$$name.py || exit; done

build/fuzz/events: tests/programs/fuzz_events.c $(HEADERS) $(wildcard src/*.c)
	@mkdir -p build/fuzz/corpus
	clang $(SOURCE_FLAGS) -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	    $< src/events.c src/sysfs_events.c src/machine.c src/system.c -o $@

fuzz: build/fuzz/events
	PYTHONPATH=tests $(PYTHON) tests/programs/fuzz_seeds.py build/fuzz
	PERF_SYSFS=build/fuzz/sys $< -max_total_time=$(FUZZ_SECONDS) -max_len=4200 \
	    -artifact_prefix=build/fuzz/ -verbosity=0 -print_final_stats=1 build/fuzz/corpus

sweep-sets:
	PYTHONPATH=anal $(PYTHON) scripts/update_sweep_sets.py
