#!/bin/sh
# Checks perf_helper on this machine's PMU, and leaves one folder to send back. See docs/install.md.
# Collecting needs only a POSIX shell. Judging reads only the folder, so it can be done elsewhere.

usage() {
    cat <<'END'
usage: hardware-check.sh [--quick] [FOLDER]    collect into a new folder, and judge
       hardware-check.sh --judge FOLDER        judge a folder again, on any machine

FOLDER defaults to hardware-check. --quick is for an emulator: its kernels
are too short and too small to have their bottlenecks.
The exit status is 1 if a check fails or there is no PMU.
END
}

say() {
    printf 'hardware-check: %s\n' "$1" >&2
}

fail() {
    say "$1"
    exit "${2:-1}"
}

# usage: has_python MODULE
has_python() {
    "$python" -c "import sys, $1; sys.exit(sys.version_info < (3, 9))" 2>/dev/null
}

# ---- Collecting

# Outside a checkout, or without make, the programs must already be built and on the PATH.
build() {
    if [ -f "$root/perf_helper.c" ] && command -v make >/dev/null; then
        say "building"
        make -s -j4 -C "$root" perf-helper-doctor perf-helper-selftest perf-helper-check-kernels >&2 ||
            fail "the build failed. Choose a compiler with CC or COMPILER, as for make."
    fi
    for program in perf-helper-doctor perf-helper-selftest perf-helper-check-kernels; do
        command -v $program >/dev/null || fail "$program is not built. Run: make $program"
    done
}

# Removes the host's name, messages that name a path, and the checksums that covered them.
anonymize() {
    sed -e 's/ host=[^ ]*/ host=anonymous/' -e 's/ check=[0-9a-f]*//' \
        -e 's| text=[^ ]*%20/[^ ]*| text=removed|'
}

# usage: record FILE COMMAND...    Appends the command's output to FILE, and notes a failure.
record() {
    file=$1
    shift
    "$@" >.output 2>.messages </dev/null
    status=$?
    anonymize <.output >>"$file"
    # The self-test ends with 1 when it has written a FAIL line, which is judged later.
    if [ $status -ne 0 ] && [ "$1 $status" != "perf-helper-selftest 1" ]; then
        tail -n 5 .messages >&2
        echo "the program for $file ended with status $status" >>errors.txt
    fi
    rm -f .output .messages
}

# usage: event_list N    Cycles, N - 1 other events, and instructions on the Nth counter.
event_list() {
    if grep -q '^midr=' machine.txt; then
        others=CPU_CYCLES,L1D_CACHE,L2D_CACHE,BR_PRED,INST_SPEC,LD_SPEC,ST_SPEC,BR_MIS_PRED
        echo "$(echo $others | cut -d , -f "1-$1"),INST_RETIRED"
    else
        others=cycles,branches,branch-misses,cache-references,cache-misses
        echo "$(echo $others | cut -d , -f "1-$1"),instructions"
    fi
}

# usage: collect_counts user|syscall
collect_counts() (
    [ "$1" = user ] || export PERF_READ=syscall
    export PERF_EVENTS
    counters=$(sed -n 's/^counters=//p' machine.txt)
    for counter in $(seq "$counters"); do
        PERF_EVENTS=$(event_list "$counter")
        record "counts-$1.log" perf-helper-check-kernels one
    done
    PERF_EVENTS=$(event_list $((counters < 5 ? counters : 5)))
    record "counts-$1.log" env OMP_NUM_THREADS=$((cpus > 2 ? cpus : 2)) \
        perf-helper-check-kernels known
    [ "$quick" ] || record "counts-$1.log" perf-helper-check-kernels wrap
    record "pairs-$1.log" perf-helper-check-kernels pairs
)

collect_kernels() (
    if has_python perf_helper && plan=$("$python" -m perf_helper plan --metrics all); then
        set -a
        eval "$plan"
        set +a
        echo sets=planned >>machine.txt
    else
        say "without a plan from Python, the kernels use the built-in sets of sweep.sh"
        echo sets=built-in >>machine.txt
    fi
    mode=bottlenecks
    [ -z "$quick" ] || mode=quick
    record kernels/kernels.log sweep.sh perf-helper-check-kernels "$cpus" $mode
)

collect() {
    # The user's own settings would change what is measured.
    for name in $(env | sed -n -E 's/^((PERF_|PAPI_|OMP_|GOMP_|COUNTER)[A-Z0-9_]*)=.*/\1/p'); do
        [ "$name" = PERF_SYSFS ] || unset "$name"
    done
    unset LD_PRELOAD
    export OMP_WAIT_POLICY=passive
    cpus=$(nproc)

    perf-helper-doctor >doctor.txt
    can_count=$?
    cat doctor.txt
    [ $can_count -eq 0 ] ||
        fail "there is no PMU that this user can count with, so nothing was checked. See Counters above."
    {
        echo format=1
        echo "kernel=$(uname -srm)"
        echo "cpus=$cpus"
        perf-helper-doctor --keys
    } >machine.txt

    say "running the self-test"
    mkdir kernels
    record kernels/selftest.txt perf-helper-selftest
    say "counting known work"
    collect_counts syscall
    if grep -q 'user-space registers' doctor.txt; then collect_counts user; fi
    say "running the kernels on $cpus CPUs"
    collect_kernels
}

# ---- Judging

verdict() {
    printf '%-12s %s\n' "$1" "$2"
}

# An emulator gives the instructions as its cycles. A real core never matches them so closely in
# the mixed code of start and stop.
cycles_are_emulated() {
    awk '/^Measured counts for (CPU_CYCLES|cycles) / { cycles = $5 }
        /^Measured counts for (INST_RETIRED|instructions) / {
            if ($5 < 0.999 * cycles || $5 > 1.001 * cycles) differ = 1
        }
        END { exit differ || !cycles }' pairs-syscall.log
}

# An event that stays at 0 is filtered or not emulated. It has neither passed nor counted wrongly.
judge_selftest() {
    grep -qs '^# perf_helper selftest' kernels/selftest.txt || {
        verdict FAIL "self-test: it left no results"
        return
    }
    while read -r result event details; do
        if [ "$event" = CPU_CYCLES ] && cycles_are_emulated; then
            verdict "NOT COUNTED" "self-test $event: they equal instructions, as on an emulator"
            continue
        fi
        case "$result $details" in
        PASS*) verdict PASS "self-test $event" ;;
        FAIL*' measured=0 '*) verdict "NOT COUNTED" "self-test $event: it stays at 0" ;;
        FAIL*) verdict FAIL "self-test $event: $details" ;;
        SKIP*) verdict "NOT RUN" "self-test $event: $details" ;;
        esac
    done <kernels/selftest.txt
}

# The start of an awk program. It names the section of each `Measured counts` line that follows.
# shellcheck disable=SC2016 # these are awk's fields
read_sections='
    function value(key,    i) {
        for (i = 3; i <= NF; i++)
            if (index($i, key "=") == 1)
                return substr($i, length(key) + 2)
    }
    function verdict(result, text) { printf "%-12s %s\n", result, text }
    /^# perf_helper section=/ { name = value("name") }
'

# usage: judge_counts user|syscall    Every thread must be within 0.5% of its known count.
judge_counts() {
    awk -v path="$1" "$read_sections"'
        $1 == "expect" {
            if (!($2 in known)) order[++sections] = $2
            threads[$2] += $3
            known[$2] = $4
        }
        /^Measured counts for (INST_RETIRED|instructions) / && known[name] > 0 {
            error = 100 * ($5 - known[name]) / known[name]
            if (error < 0) error = -error
            if (error > worst[name]) worst[name] = error
            counted[name]++
        }
        END {
            for (i = 1; i <= sections; i++) {
                name = order[i]
                text = sprintf("known count \"%s\", %s reads: ", name, path)
                if (known[name] == 0)
                    verdict("NOT RUN", text "this CPU cannot run the loop")
                else if (counted[name] != threads[name])
                    verdict("FAIL", text (counted[name] + 0) " of " threads[name] " counts are there")
                else
                    verdict(worst[name] <= 0.5 ? "PASS" : "FAIL", text sprintf("off by %.3f%%", worst[name]))
            }
            if (!("wrap" in known))
                verdict("NOT RUN", "known count \"wrap\", " path " reads")
        }' "counts-$1.log"
}

# usage: judge_pairs user|syscall
judge_pairs() {
    if cycles_are_emulated; then
        verdict "NOT COUNTED" "cycles of a pair, $1 reads: they equal instructions"
        return
    fi
    awk -v path="$1" "$read_sections"'
        /^# perf_helper section=/ { seconds[name] = value("seconds"); calls[name] = value("calls") }
        /^Measured counts for (CPU_CYCLES|cycles) / { cycles[name] = $5 }
        END {
            text = "cycles of a pair, " path " reads: "
            if (!cycles["clock"] || !cycles["pairs"]) {
                verdict("NOT COUNTED", text "there is no count of cycles")
                exit
            }
            pair = seconds["pairs"] / calls["empty"]
            clock = cycles["clock"] / seconds["clock"]
            verdict("MEASURED", text sprintf("%.0f (%.0f ns), %.0f of them in its section",
                pair * clock, pair * 1e9, cycles["empty"] / calls["empty"]))
        }' "pairs-$1.log"
}

# Writes report.txt, and findings.txt with the section, rule and title of each finding.
analyze() {
    "$python" -m perf_helper report --detail kernels >report.txt &&
        "$python" -c '
import perf_helper
for finding in perf_helper.load("kernels").findings.itertuples():
    if finding.rule != "none":
        print(finding.name, finding.rule, finding.title)
' >findings.txt
}

# usage: can_judge KERNEL EVENTS    If not, says why. One of the events must have counted something.
can_judge() {
    id=$(sed -n "s/^# perf_helper section=\([0-9]*\) .* name=$1\( .*\)*\$/\1/p" kernels/kernels.log |
        head -n 1)
    if [ -z "$id" ]; then
        verdict "NOT RUN" "kernel $1: it needs more CPUs, or another kind"
    elif ! grep -Eq "^Measured counts for ($2) [1-9][0-9]* section $id " kernels/kernels.log; then
        verdict "NOT COUNTED" "kernel $1: no event that would show its cause"
    elif [ -z "$analyzed" ]; then
        verdict "NOT JUDGED" "kernel $1: run --judge where the analyzer is installed"
    else
        return 0
    fi
    return 1
}

# usage: titles KERNEL RULES    The titles of the kernel's findings by these rules.
titles() {
    grep -E "^$1 ($2) " findings.txt | cut -d ' ' -f 3- | tr '\n' ';' | sed -e 's/;$//' -e 's/;/; /g'
}

# usage: judge_kernel KERNEL EVENTS RULES [BROADER_RULES]
# RULES name its cause. BROADER_RULES are true of it, but do not tell it from other causes.
judge_kernel() {
    can_judge "$1" "$2" || return
    if [ "$(titles "$1" "$3")" ]; then
        verdict PASS "kernel $1: $(titles "$1" "$3")"
    elif [ "${4-}" ] && [ "$(titles "$1" "$4")" ]; then
        verdict PARTLY "kernel $1: $(titles "$1" "$4")"
    else
        found=$(titles "$1" '[^ ]*')
        verdict FAIL "kernel $1: its cause was not named. Findings: ${found:-none}"
    fi
}

judge_kernels() {
    memory_events='.*CACHE_REFILL.*|LL_CACHE_MISS_RD|STALL_BACKEND_MEM|cache-misses'
    stall_events='STALL_.*BACKEND.*|.*_COMP_WAIT|stalled-cycles-backend'
    fp_events='VFP_SPEC|ASE_SPEC|SVE_INST_.*|FP_.*_OPS_SPEC'
    backend_rules='backend_bound|backend_slots|backend_stalls'
    memory_rules="memory_bound|l[12l]_misses|cache_misses|$backend_rules"
    core_rules="core_bound[a-z_0-9]*|execution_wait|$backend_rules"
    scalar_rules='little_simd|scalar_fp|little_sve'

    judge_kernel streaming "$memory_events" 'bandwidth_bound|near_peak_bandwidth' "$memory_rules"
    judge_kernel pointer_chase "$memory_events" 'latency_bound|memory_latency' "$memory_rules"
    judge_kernel dependent_chain "$stall_events" 'fp_wait|vector_queue' "$core_rules"
    judge_kernel random_branches 'BR_MIS_PRED.*|branch-misses' \
        'bad_speculation|branch_wait|mispredictions[a-z_0-9]*'
    judge_kernel scalar_code "$fp_events" "$scalar_rules"
    if can_judge vector_code "$fp_events"; then
        if [ "$(titles vector_code "$scalar_rules")" ]; then
            verdict FAIL "kernel vector_code: it was called scalar"
        else
            verdict PASS "kernel vector_code: it was not called scalar"
        fi
    fi
    judge_kernel false_sharing "$memory_events|$stall_events" \
        'shared_lines|contended_atomics|sharing_suspected[a-z_0-9]*' "atomics|$core_rules"
}

judge() {
    if [ -f errors.txt ]; then
        while read -r error; do verdict FAIL "$error"; done <errors.txt
    fi
    judge_selftest
    for path in syscall user; do
        if grep -qs "^# perf_helper begin .* read=$path" "counts-$path.log"; then
            judge_counts $path
            judge_pairs $path
        elif [ $path = user ] && [ ! -e counts-user.log ]; then
            verdict "NOT RUN" "user reads: this machine does not offer them; see doctor.txt"
        else
            verdict FAIL "$path reads: the library did not use them"
        fi
    done
    analyzed=
    if has_python perf_helper.cli,pandas; then
        if analyze; then analyzed=yes; else verdict FAIL "the analyzer cannot read kernels/"; fi
    fi
    judge_kernels
}

summarize() {
    for result in PASS PARTLY FAIL "NOT COUNTED" "NOT RUN" "NOT JUDGED"; do
        printf '%s %s, ' "$(grep -c "^$result " verdicts.txt)" "$result"
    done | sed 's/, $//'
    echo
}

# ---- The command line

quick='' judge_only=''
case ${1-} in
--quick) quick=yes && shift ;;
--judge) judge_only=yes && shift ;;
-h | --help) usage && exit ;;
esac
folder=${1:-hardware-check}
case $#:$folder in [01]:[!-]*) ;; *) usage >&2 && exit 2 ;; esac

unset CDPATH
scripts=$(cd "$(dirname "$0")" && pwd)
root=$(dirname "$scripts")
python=python3
[ ! -x "$root/.venv/bin/python" ] || python=$root/.venv/bin/python
python=${PYTHON:-$python}
export PATH="$root:$scripts:$PATH" PYTHONPATH="$root/anal${PYTHONPATH:+:$PYTHONPATH}"

if [ "$judge_only" ]; then
    grep -qsx format=1 "$folder/machine.txt" || fail "$folder holds no results of this check" 2
    cd "$folder" || exit 2
else
    [ ! -e "$folder" ] || fail "$folder exists. Remove it, or name another folder." 2
    build
    mkdir -p "$folder" && cd "$folder" || exit 2
    collect
fi
judge >verdicts.txt || [ -s verdicts.txt ] || fail "cannot write in $folder" 2
cat verdicts.txt
summarize
say "$folder holds the results, without user or host names. Please send it to the maintainers."
! grep -q '^FAIL ' verdicts.txt
