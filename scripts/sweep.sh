#!/bin/sh
# Runs a program once for each event set. Logs go to stdout, progress to stderr.
# `perf-helper run` also calls its functions that pass on variables and signals.
# Variables here start with sweep_, so that the program's own environment is left as it is.
# shellcheck disable=SC2317 # it reports functions that only traps call as unreachable

sweep_usage='usage: sweep.sh [--one-run] [PROGRAM [THREADS [ARGUMENT...]]]
       sweep.sh [--one-run] -- COMMAND...

PROGRAM defaults to ./a.out.
The sets are COUNTER1, COUNTER2, ... from the environment, else the built-in ones for this CPU.
With --one-run, each thread and rank counts one of them, so that one pass may be enough.'
sweep_one_run='' sweep_job='' sweep_stopped='' sweep_auto='' sweep_names=''

say() { printf 'sweep.sh: %s\n' "$1" >&2; }
fail() { say "$2"; exit "$1"; }
lines() { printf '%s\n' "$@"; }

main() {
    [ "${1-}" != --one-run ] || { sweep_one_run=1 && shift; }
    case ${1-} in
    -h | --help) lines "$sweep_usage" && exit ;;
    --) if [ $# -gt 1 ]; then shift; else fail 2 "give a command after --"; fi ;;
    -*) fail 2 "$sweep_usage" ;;
    *)
        sweep_program=${1:-./a.out}
        case $sweep_program in */*) ;; *) [ ! -f "$1" ] || sweep_program=./$1 ;; esac
        [ $# -lt 2 ] || set_threads "$2"
        shift $(($# < 2 ? $# : 2))
        set -- "$sweep_program" "$@"
        ;;
    esac
    case $1 in *=*) [ -e "$1" ] || fail 127 "$1 sets a variable. Put env before it." ;; esac
    command -v "$1" >/dev/null || fail 127 "$1 is not a program that can be run"
    case ${LD_PRELOAD-} in *libperf_helper_auto*) sweep_auto=LD_PRELOAD ;; esac # to be forwarded

    # Launchers interleave the ranks' output, so each process logs to a file in a shared folder.
    sweep_folder=$(mktemp -d "$PWD/perf-helper-sweep-XXXXXX" 2>/dev/null || mktemp -d) ||
        fail 1 "cannot make a folder for the logs, here or in TMPDIR"
    sweep_users_output=${PERF_OUTPUT-}
    PERF_OUTPUT=${PERF_OUTPUT:-$(lines "$sweep_folder" | sed 's/%/%%/g')/%h-%p.log}
    PERF_RUN=$(od -A n -N 8 -t x8 /dev/urandom | tr -d ' ')
    export PERF_OUTPUT PERF_RUN PERF_FLUSH="${PERF_FLUSH-60}" PERF_EVENTS='' PERF_PASS=0
    forward_variables "$@"
    catch_signals
    sweep "$@"
    rm -rf "$sweep_folder"
    [ "$sweep_status" -eq 0 ] || explain_failure "$@"
    exit "$sweep_status"
}

set_threads() {
    case $1 in
    '' | 0* | *[!0-9]*) fail 2 "THREADS is a number, not '$1'. Or use: sweep.sh -- COMMAND..." ;;
    esac
    export OMP_NUM_THREADS="$1" OMP_PROC_BIND="${OMP_PROC_BIND:-spread}"
    sweep_names="OMP_NUM_THREADS OMP_PROC_BIND"
}

sweep() {
    sweep_left=$(event_sets) sweep_status=0
    sweep_total=$(lines "$sweep_left" | grep -c .)
    while [ "$sweep_left" ] && [ "${sweep_stopped:-$sweep_status}" -eq 0 ]; do
        PERF_PASS=$((PERF_PASS + 1))
        if [ "$sweep_one_run" ]; then
            PERF_EVENTS=$(join_sets)
            [ $PERF_PASS -eq 1 ] || say "the program has too few threads for all sets in one pass"
            say "pass $PERF_PASS, with one set for each thread: $PERF_EVENTS"
        else
            PERF_EVENTS=$(lines "$sweep_left" | head -n 1)
            say "pass $PERF_PASS of $sweep_total: $PERF_EVENTS"
        fi
        with_launcher_options run_job "$@"
        sweep_left=$(without_counted_sets)
        logs || fail 1 "cannot print the logs. They are kept in $sweep_folder."
        [ "$sweep_users_output" ] || lines test >"$sweep_folder/.can-write" ||
            fail 1 "cannot write in $sweep_folder, so logs may be lost. Is the disk full?"
        [ -z "$sweep_auto" ] || [ "$sweep_users_output$(logs | head -n 1)" ] ||
            say "no OpenMP region or MPI call was seen. Is the program linked statically?"
        find "$sweep_folder" -type f ! -name .open-mpi -exec rm -f {} +
    done
    sweep_status=${sweep_stopped:-$sweep_status}
}

# The logs of the current pass, in whole lines. A process that was killed leaves a snapshot.
logs() {
    find "$sweep_folder" -size +0 \( -name '*.log' -o -name '*.snapshot' \) -print0 |
        sort -z | xargs -0 -r grep -a -h ''
}

explain_failure() {
    sweep_name=$([ "$sweep_status" -le 128 ] || kill -l $((sweep_status - 128)) 2>/dev/null)
    say "pass $PERF_PASS ended with status $sweep_status${sweep_name:+ (SIG$sweep_name)}"
    for sweep_word; do
        [ -f "$sweep_word" ] && head -c 200 -- "$sweep_word" | grep -qa "^#!.*$(printf '\r')\$" &&
            say "$sweep_word has Windows line ends (CRLF). Convert it with dos2unix."
    done
}

# --- Event sets, one on each line

event_sets() {
    # Quotes are dropped so that `export $(perf-helper plan)` works.
    for sweep_number in $(env | sed -n 's/^COUNTER\([0-9][0-9]*\)=.*/\1/p' | sort -n -u); do
        eval "printf '%s' \"\${COUNTER$sweep_number-}\"" | tr -d '" \t\r\n' && echo
    done | grep . && return
    if ! has_pmu; then
        echo cycles,instructions,task-clock,page-faults # the library then says why it has no cycles
    elif [ "$sweep_one_run" ]; then
        one_run_sets "$(core_id)"
    else
        built_in_sets "$(core_id)"
    fi
}

has_pmu() {
    set -- "${PERF_SYSFS:-/sys}/bus/event_source/devices"
    cat "$1"/cpu/type "$1"/*/cpus 2>/dev/null | grep -q .
}

# The core of the first CPU that we may use, as implementer:part. Empty if it is not Arm.
core_id() {
    sweep_cpu=$(status_of $$ Cpus_allowed_list | sed 's/[-,].*//')
    set -- "${PERF_SYSFS:-/sys}/devices/system/cpu/cpu${sweep_cpu:-0}/regs/identification/midr_el1"
    [ ! -r "$1" ] || printf '%02x:%03x' $(($(cat "$1") >> 24 & 0xff)) $(($(cat "$1") >> 4 & 0xfff))
}

# The library takes 32 sets. Cycles and instructions show whether the threads did similar work.
join_sets() {
    sweep_common=$(! has_pmu || echo cycles,instructions,)
    lines "$sweep_left" | head -n 32 | sed "/^CPU_CYCLES,INST_RETIRED,/!s/^/$sweep_common/" |
        tr '\n' ';' | sed 's/;$//'
}

# The sets left after this pass. Under --one-run the logs say which were counted; if not, all were.
without_counted_sets() {
    [ "$sweep_one_run" ] || { lines "$sweep_left" | sed 1d && return; }
    sweep_script=$(logs | sed -n 's/^# perf_helper section=.* set=\([0-9]*\).*/\1/p' | sort -u |
        while read -r sweep_number; do echo "$((sweep_number + 1))p"; done)
    sweep_counted=$(lines "$sweep_left" | sed -n "${sweep_script:-1,32p}")
    lines "$sweep_left" | grep -v -x -F -e "$sweep_counted"
}

# --- Makes Slurm and Open MPI pass our variables on to other hosts

forward_variables() {
    sweep_names=$(lines "$(env | grep -o '^PERF_[A-Z_]*')" "$sweep_names" "$sweep_auto" |
        xargs -n 1 | sort -u | xargs)
    sweep_commas=$(lines "$sweep_names" | tr ' ' ,)
    sweep_patterns=${PMIX_MCA_pmdl_ompi_include_envars:-OMPI_*,OPAL_*} # for Open MPI 5
    export PMIX_MCA_pmdl_ompi_include_envars="$sweep_patterns,$sweep_commas"
    [ -z "${SLURM_EXPORT_ENV-}" ] || SLURM_EXPORT_ENV=$(slurm_exports "$SLURM_EXPORT_ENV")

    # Open MPI 4 takes mca_base_env_list or -x, not both. Extend the list if set, else use -x.
    sweep_ompi=$(env && OMPI_MCA_mca_base_component_path=/dev/null \
        ompi_info --parsable --level 9 --param mca base </dev/null 2>/dev/null)
    sweep_delimiter=$(ompi_setting mca_base_env_list_delimiter)
    sweep_list=$(ompi_setting mca_base_env_list) sweep_tune=$sweep_folder/.open-mpi
    sweep_list_end=$(lines " $sweep_names" | tr ' ' "${sweep_delimiter:-;}") sweep_tune_end=''
    if [ "$sweep_list" ]; then
        export OMPI_MCA_mca_base_env_list="$sweep_list$sweep_list_end"
    elif ! sets_ompi_list "$@" && [ "$sweep_folder" = "${sweep_folder#*[,:]}" ]; then
        lines "$sweep_names" | tr ' ' '\n' | sed 's/^/-x /' >"$sweep_tune"
        sweep_files=$(ompi_setting mca_base_envar_file_prefix)
        export OMPI_MCA_mca_base_envar_file_prefix="${sweep_files:+$sweep_files,}$sweep_tune"
        case $* in *mpirun* | *mpiexec* | *orterun*) sweep_tune_end=,$sweep_tune ;; esac
    fi
}

ompi_setting() {
    lines "$sweep_ompi" | sed -n -e "s/^OMPI_MCA_$1=//p" -e "s/^mca:.*:param:$1:value://p" |
        head -n 1 | tr -d '"'
}

# Whether the command, or a script that it names, mentions mca_base_env_list.
sets_ompi_list() {
    for sweep_word; do
        lines "$sweep_word"
        [ -e "$sweep_word" ] || sweep_word=$(command -v -- "$sweep_word")
        case $sweep_word in *.sh | *.py) ;; *) [ -x "$sweep_word" ] || continue ;; esac
        [ -f "$sweep_word" ] && [ "$(head -c 4 -- "$sweep_word" | tr -cd ELF)" != ELF ] &&
            head -c 1000000 -- "$sweep_word"
    done 2>/dev/null | grep -qa mca_base_env_list
}

# usage: with_launcher_options FUNCTION COMMAND...    Adds our variables to the user's own options.
with_launcher_options() {
    sweep_previous='' sweep_in_srun=''
    for sweep_word; do
        case $sweep_previous in
        mca_base_env_list) sweep_word=$sweep_word$sweep_list_end ;;
        --tune | -tune) sweep_word=$sweep_word$sweep_tune_end ;;
        esac
        [ -z "$sweep_in_srun" ] || extend_srun_option
        [ "${sweep_word##*/}" != srun ] || sweep_in_srun=1
        shift && set -- "$@" "$sweep_word" && sweep_previous=$sweep_word
    done
    "$@"
}

# srun's options end at the first word that could be the program, whose arguments must not change.
extend_srun_option() {
    case "$sweep_previous $sweep_word" in
    "--export "*) sweep_word=$(slurm_exports "$sweep_word") ;;
    "$sweep_previous --export="*) sweep_word=--export=$(slurm_exports "${sweep_word#*=}") ;;
    "$sweep_previous -"* | -[ABcCdDeGiJLmMnNopqrStTwWx]" "*) ;; # these letters take a value
    *) case $sweep_word in *[!0-9:-]*) sweep_in_srun='' ;; esac ;;
    esac
}

# Slurm's list of variables to pass on, with ours added.
slurm_exports() {
    case $1 in
    '' | [Nn][Oo][Nn][Ee] | [Nn][Ii][Ll]) lines "$sweep_commas" ;;
    *) lines "$1,$sweep_commas" ;;
    esac
}

# usage: print_forwarding FOLDER NAMES COMMAND...    Prints the variables, then the command.
print_forwarding() {
    sweep_folder=$1 sweep_names=$2 && shift 2
    forward_variables "$@"
    env | grep -E '^(OMPI_MCA_mca_base_env|PMIX_MCA_pmdl_ompi_include|SLURM_EXPORT_ENV=)'
    with_launcher_options printf '\0%s' "$@"
}

# --- Runs the job, and forwards a signal exactly once to each of its processes

run_job() {
    start_sentinel
    # Traps run only while the job is in the background. A file on stdin is reopened for each pass.
    if [ -f /proc/self/fd/0 ] && [ -r /proc/self/fd/0 ]; then
        "$@" </proc/$$/fd/0 &
    else
        { "$@" <&7 7<&- & } 7<&0
    fi
    sweep_job=$! sweep_interrupted=1
    while [ "$sweep_interrupted" ]; do
        sweep_interrupted=''
        wait "$sweep_job" 2>/dev/null
        sweep_status=$?
    done
    sweep_job=''
    { kill -s KILL "$sweep_sentinel" && wait "$sweep_sentinel"; } 2>/dev/null
    [ -z "$sweep_stopped" ] || wait_for_orphans
}

# An idle child. If it dies, the signal went to our whole group, and must not be repeated.
start_sentinel() {
    env -u PERF_RUN sh -c 'ulimit -c 0; exec sleep 9999999' >/dev/null 2>&1 &
    sweep_sentinel=$!
}
# It waits a little, since a scheduler signals one process after another.
sentinel_died() { sleep 0.2 && ! grep -qs '^State:.[^Z]' "/proc/$sweep_sentinel/status"; }
# A terminal's Ctrl-C goes to its foreground process group (fields 5 and 8).
is_in_foreground() { awk '{ exit $5 != $8 }' /proc/self/stat; }

status_of() { sed -n "s/^$2:.//p" "/proc/$1/status" 2>/dev/null; }
group_of() { status_of "$1" NSpgid | cut -f 1; }
is_in() { case " $2 " in *" $1 "*) ;; *) false ;; esac }
pids_matching() { grep -l -s -e "$2" /proc/[0-9]*/"$1" | cut -d / -f 3 | xargs; }
# The search itself runs without PERF_RUN, so that it does not find its own processes.
job_processes() (set -- "PERF_RUN=$PERF_RUN" && unset PERF_RUN && pids_matching environ "$1")

# usage: has_signal PID SigCgt|SigIgn NUMBER
has_signal() {
    sweep_mask=$(status_of "$1" "$2" | sed 's/.*\(........\)$/\1/')
    [ $((0x${sweep_mask:-0} >> ($3 - 1) & 1)) -eq 1 ]
}

# Signals a process and its children, unless it has a handler, as a launcher does, to forward it.
# Shells and Python always catch INT without forwarding it, so for INT look for a TERM handler.
send_signal() {
    sweep_signalled="$sweep_signalled $1"
    if ! has_signal "$1" SigCgt $((sweep_signal == 2 ? 15 : sweep_signal)) &&
        [ "$(status_of "$1" Name)" != srun ]; then
        for sweep_pid in $(pids_matching status "^PPid:.$1\$"); do send_signal "$sweep_pid"; done
    fi
    [ "$sweep_group_got" ] && [ "$(group_of "$1")" = "$sweep_group" ] &&
        ! has_signal "$1" SigIgn "$sweep_group_got" && return
    signal_slurm_step "$1" || kill "-$sweep_signal" "$1" 2>/dev/null
}

# srun would kill its tasks, so Slurm is asked to signal them, also those on this host.
signal_slurm_step() {
    [ "$(status_of "$1" Name)" = srun ] || return
    sweep_srun="SrunHost:Pid=$(uname -n | cut -d . -f 1)\(\.[^:]*\)*:$1"
    sweep_step=$(scontrol --oneliner show step ${SLURM_JOB_ID:+"$SLURM_JOB_ID"} |
        grep -w "$sweep_srun" | sed 's/^StepId=\([^ ]*\).*/\1/')
    [ "$sweep_step" ] && scancel --signal="$sweep_signal" "$sweep_step" &&
        sweep_signalled="$sweep_signalled $(job_processes)"
}

stop_job() {
    sweep_stopped=$((128 + $1)) sweep_interrupted=1
    sweep_signal=$1 sweep_group=$(group_of $$) sweep_group_got='' sweep_signalled=''
    [ "$sweep_job" ] || return 0
    say "stopping. Until the job has ended, its logs are in ${sweep_folder}."
    case $1 in
    2 | 3) sweep_signal=15 && is_in_foreground ;; # background jobs ignore INT and QUIT
    *) sentinel_died ;;
    esac && sweep_group_got=$1
    send_signal "$sweep_job"
}

warn_job() {
    sweep_interrupted=1
    [ "$sweep_job" ] || return 0
    if sentinel_died; then start_sentinel; else kill -s "$1" "$sweep_job"; fi
}

# A wrapper script dies at once, while its program is still writing its results.
wait_for_orphans() {
    sweep_deadline=$(($(date +%s) + 10))
    while [ "$(date +%s)" -le $sweep_deadline ]; do
        sweep_rest=$(job_processes)
        [ "$sweep_rest" ] || break
        for sweep_pid in $sweep_rest; do
            is_in "$sweep_pid" "$sweep_signalled" ||
                is_in "$(status_of "$sweep_pid" PPid)" "$sweep_rest" || send_signal "$sweep_pid"
        done
        sleep 0.1
    done
}

catch_signals() {
    trap 'stop_job 1' HUP
    trap 'stop_job 2' INT
    trap 'stop_job 3' QUIT
    trap 'stop_job 15' TERM
    trap 'stop_job 24' XCPU
    trap 'warn_job USR1' USR1
    trap 'warn_job USR2' USR2
}

# BEGIN written by scripts/update_sweep_sets.py
built_in_sets() {
    case $1 in
    41:d40 | 41:d4f) # neoverse-v1, neoverse-v2
        echo INST_SPEC,CPU_CYCLES,STALL_FRONTEND,STALL_BACKEND,FP_SCALE_OPS_SPEC,FP_FIXED_OPS_SPEC
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,LD_SPEC,ST_SPEC
        echo CPU_CYCLES,DP_SPEC,VFP_SPEC,ASE_INST_SPEC,SVE_INST_SPEC
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1D_CACHE_WB
        echo CPU_CYCLES,L2D_CACHE,L2D_CACHE_REFILL,L2D_CACHE_WB,LL_CACHE_RD,LL_CACHE_MISS_RD
        echo CPU_CYCLES,INST_RETIRED,DTLB_WALK,ITLB_WALK,L1I_TLB_REFILL,L1D_TLB_REFILL
        echo CPU_CYCLES,L1D_TLB,L1I_TLB,L2D_TLB_REFILL,L2D_TLB
        echo CPU_CYCLES,0x0E1,0x0E2,0x15B,0x158,0x159,0x15A
        echo CPU_CYCLES,0x15C,0x15D,0x15E,0x15F,0x160
        ;;
    46:001) # a64fx
        echo CPU_CYCLES,ASE_SVE_LD_MULTI_SPEC,ASE_SVE_LD_SPEC,BC_LD_SPEC,FP_LD_SPEC,INST_SPEC,SVE_LDFF_SPEC,SVE_LDR_REG_SPEC,SVE_LD_GATHER_SPEC,page-faults,task-clock
        echo CPU_CYCLES,0INST_COMMIT,BR_COMP_WAIT,EU_COMP_WAIT,FL_COMP_WAIT,LD_COMP_WAIT,ROB_EMPTY,SINGLE_MOVPRFX_COMMIT,UOP_ONLY_COMMIT
        echo CPU_CYCLES,ASE_SVE_ST_MULTI_SPEC,ASE_SVE_ST_SPEC,BASE_LD_REG_SPEC,BASE_ST_REG_SPEC,FP_ST_SPEC,INST_SPEC,SVE_STR_REG_SPEC,SVE_ST_SCATTER_SPEC
        echo CPU_CYCLES,BUS_WRITE_TOTAL_CMG0,BUS_WRITE_TOTAL_CMG1,BUS_WRITE_TOTAL_CMG2,BUS_WRITE_TOTAL_CMG3,BUS_WRITE_TOTAL_MEM,EXA_VAL,L1_PIPE0_VAL,L1_PIPE1_VAL
        echo CPU_CYCLES,LD_COMP_WAIT,LD_COMP_WAIT_EX,LD_COMP_WAIT_L1_MISS,LD_COMP_WAIT_L1_MISS_EX,LD_COMP_WAIT_L2_MISS,LD_COMP_WAIT_L2_MISS_EX,LD_COMP_WAIT_PFP_BUSY,LD_COMP_WAIT_PFP_BUSY_EX
        echo CPU_CYCLES,0INST_COMMIT,1INST_COMMIT,2INST_COMMIT,3INST_COMMIT,FP_DP_FIXED_OPS_SPEC,FP_DP_SCALE_OPS_SPEC,FP_HP_FIXED_OPS_SPEC,FP_HP_SCALE_OPS_SPEC
        echo CPU_CYCLES,ASE_SPEC,ASE_SVE_INT_SPEC,BR_MIS_PRED,BR_PRED,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC
        echo CPU_CYCLES,CRYPTO_SPEC,DCZVA_SPEC,FP_CVT_SPEC,INST_SPEC,PRF_SPEC,SVE_PRED_SPEC,SVE_PRF_CONTIG_SPEC,SVE_PRF_GATHER_SPEC
        echo CPU_CYCLES,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,INST_RETIRED,L2D_CACHE_MIBMCH_PRF,L2D_CACHE_REFILL,L2D_CACHE_REFILL_DM,L2D_CACHE_WB,L2D_SWAP_DM
        echo CPU_CYCLES,BUS_READ_TOTAL_MEM,EAGB_VAL,FLA_VAL,FLA_VAL_PRD_CNT,FLB_VAL,FLB_VAL_PRD_CNT,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC
        echo CPU_CYCLES,INST_RETIRED,L1D_TLB_REFILL,L2D_CACHE,L2D_CACHE_MIBMCH_PRF,L2D_CACHE_REFILL,L2D_CACHE_REFILL_HWPRF,L2D_CACHE_REFILL_PRF,L2D_SWAP_DM
        echo CPU_CYCLES,L2D_CACHE_SWAP_LOCAL,L2_MISS_COUNT,L2_MISS_WAIT,L2_PIPE_COMP_PF_L2MIB_MCH,L2_PIPE_VAL,LD_COMP_WAIT_PFP_BUSY,LD_COMP_WAIT_PFP_BUSY_EX,LD_COMP_WAIT_PFP_BUSY_SWPF
        echo CPU_CYCLES,BR_MIS_PRED,EA_CORE,EA_L2,EA_MEMORY,INST_RETIRED,L1I_CACHE,L1I_CACHE_REFILL,L2I_TLB_REFILL
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE_REFILL,L1D_CACHE_REFILL_DM,L1D_CACHE_REFILL_HWPRF,L1D_CACHE_REFILL_PRF,L1I_CACHE_REFILL,L1_MISS_WAIT,SVE_INST_RETIRED
        echo CPU_CYCLES,DP_SPEC,FP_FMA_SPEC,FP_RECPE_SPEC,FP_SPEC,INST_SPEC,LD_SPEC,SVE_MOVPRFX_SPEC,VFP_SPEC
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,FP_MV_SPEC,INST_SPEC,PRD_SPEC,ST_SPEC,SVE_LDR_PREG_SPEC,SVE_LDR_REG_SPEC
        echo CPU_CYCLES,EXC_FIQ,EXC_IRQ,L1D_CACHE_WB,ROB_EMPTY,ROB_EMPTY_STQ_BUSY,STALL_BACKEND,STALL_FRONTEND,WFE_WFI_CYCLE
        echo CPU_CYCLES,INST_RETIRED,INST_SPEC,L2D_TLB,L2D_TLB_REFILL,L2I_TLB,L2I_TLB_REFILL,SVE_STR_PREG_SPEC,SVE_STR_REG_SPEC
        echo CPU_CYCLES,EAGA_VAL,EXB_VAL,FP_SP_FIXED_OPS_SPEC,FP_SP_SCALE_OPS_SPEC,INST_RETIRED,L1I_TLB_REFILL,LDST_SPEC,SIMD_INST_RETIRED
        ;;
    41:d08) # cortex-a72
        echo CPU_CYCLES,ASE_SPEC,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,ST_SPEC,page-faults,task-clock
        echo CPU_CYCLES,BR_MIS_PRED,BR_PRED,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1D_TLB_REFILL
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,CRYPTO_SPEC,INST_SPEC,LD_SPEC,VFP_SPEC
        echo CPU_CYCLES,L1D_CACHE_WB,L2D_CACHE_REFILL_RD,MEM_ACCESS_RD,PC_WRITE_SPEC,STREX_FAIL_SPEC,STREX_PASS_SPEC
        echo CPU_CYCLES,INST_RETIRED,L1I_CACHE,L1I_CACHE_REFILL,L1I_TLB_REFILL,L2D_CACHE,L2D_CACHE_REFILL
        echo CPU_CYCLES,DP_SPEC,INST_SPEC,L1D_CACHE_INVAL,L2D_CACHE_REFILL_WR,L2D_CACHE_WB,MEM_ACCESS_WR
        echo CPU_CYCLES,L1D_CACHE_RD,L1D_CACHE_REFILL_RD,L1D_CACHE_REFILL_WR,L1D_CACHE_WR,L2D_CACHE_RD,L2D_CACHE_WR
        ;;
    41:d0b) # cortex-a76
        echo CPU_CYCLES,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,LD_SPEC,VFP_SPEC,page-faults,task-clock
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,CRYPTO_SPEC,DP_SPEC,INST_SPEC,ST_SPEC
        echo CPU_CYCLES,INST_RETIRED,L1I_TLB_REFILL,L2D_TLB,L2D_TLB_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL
        echo CPU_CYCLES,L1D_CACHE_WB,L2D_CACHE_INVAL,RC_ST_SPEC,STALL_BACKEND,STREX_FAIL_SPEC,STREX_SPEC
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1I_CACHE,L1I_CACHE_REFILL,L2D_CACHE,L2D_CACHE_REFILL
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1D_TLB,L1D_TLB_REFILL
        echo CPU_CYCLES,ASE_SPEC,INST_SPEC,L2D_CACHE_WB,L3D_CACHE_REFILL,STALL_FRONTEND
        ;;
    41:d41 | 41:d42 | 41:d4b) # cortex-a78
        echo CPU_CYCLES,CRYPTO_SPEC,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,LD_SPEC,page-faults,task-clock
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L2D_CACHE_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,L1I_CACHE,L1I_CACHE_REFILL
        echo CPU_CYCLES,L3D_CACHE_REFILL,RC_ST_SPEC,STALL_BACKEND,STALL_BACKEND_MEM,STREX_FAIL_SPEC,STREX_SPEC
        echo CPU_CYCLES,ASE_SPEC,DP_SPEC,INST_SPEC,L1D_CACHE_WB,ST_SPEC,VFP_SPEC
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,L2D_CACHE,L2D_CACHE_REFILL,L2D_TLB,L2D_TLB_REFILL
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,INST_SPEC,L2D_CACHE_INVAL,L2D_CACHE_WB,STALL_FRONTEND
        ;;
    41:d0c) # neoverse-n1
        echo CPU_CYCLES,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,ST_SPEC,VFP_SPEC,page-faults,task-clock
        echo CPU_CYCLES,ASE_SPEC,BR_IMMED_SPEC,BR_INDIRECT_SPEC,CRYPTO_SPEC,INST_SPEC,LD_SPEC
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL,L2D_CACHE_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1D_TLB,L1I_CACHE_REFILL
        echo CPU_CYCLES,L1D_TLB,L1D_TLB_REFILL,L2D_CACHE_INVAL,L2D_TLB,L2D_TLB_REFILL,STALL_BACKEND
        echo CPU_CYCLES,L1D_CACHE_WB,L2D_CACHE_WB,RC_ST_SPEC,STALL_FRONTEND,STREX_FAIL_SPEC,STREX_SPEC
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,INST_RETIRED,L1D_TLB_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,DP_SPEC,INST_SPEC,L1I_CACHE,L1I_CACHE_REFILL,L2D_CACHE,L2D_CACHE_REFILL
        ;;
    41:d49 | 6d:d49) # neoverse-n2
        echo CPU_CYCLES,BR_MIS_PRED,OP_RETIRED,OP_SPEC,STALL_BACKEND_MEM,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND,page-faults,task-clock
        echo CPU_CYCLES,DMB_SPEC,DSB_SPEC,FP_SP_SPEC,INST_SPEC,ISB_SPEC,LD_SPEC
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,CRYPTO_SPEC,FP_DP_SPEC,INST_SPEC,SVE_INST_SPEC
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L2D_TLB,L2D_TLB_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,L1D_CACHE_WB,RC_ST_SPEC,STALL_BACKEND,STALL_FRONTEND,STREX_FAIL_SPEC,STREX_SPEC
        echo CPU_CYCLES,INST_SPEC,SVE_PRED_EMPTY_SPEC,SVE_PRED_FULL_SPEC,SVE_PRED_PARTIAL_SPEC,SVE_PRED_SPEC,VFP_SPEC
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,INST_RETIRED,ITLB_WALK,L1D_CACHE_REFILL,L1I_TLB,L1I_TLB_REFILL
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,L1I_CACHE_REFILL,L2D_CACHE_REFILL
        echo CPU_CYCLES,ASE_INST_SPEC,ASE_SPEC,DP_SPEC,FP_HP_SPEC,INST_SPEC,ST_SPEC
        echo CPU_CYCLES,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L1D_CACHE,L1D_CACHE_REFILL,L2D_CACHE_INVAL,L2D_CACHE_WB
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,L1I_CACHE,L1I_CACHE_REFILL,L2D_CACHE,L2D_CACHE_REFILL
        ;;
    41:d8e) # neoverse-n3
        echo CPU_CYCLES,OP_RETIRED,OP_SPEC,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_FLUSH,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND,page-faults,task-clock
        echo CPU_CYCLES,CAS_FAR_SPEC,CAS_NEAR_SPEC,L2D_CACHE_WB,RC_ST_SPEC,STREX_FAIL_SPEC,STREX_SPEC
        echo CPU_CYCLES,DMB_SPEC,DP_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,ST_SPEC
        echo CPU_CYCLES,STALL_BACKEND,STALL_BACKEND_BUSY,STALL_BACKEND_CPUBOUND,STALL_BACKEND_L1D,STALL_BACKEND_MEM,STALL_BACKEND_MEMBOUND
        echo CPU_CYCLES,STALL_FRONTEND,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_L1I,STALL_FRONTEND_MEM,STALL_FRONTEND_MEMBOUND,STALL_FRONTEND_TLB
        echo CPU_CYCLES,CRYPTO_SPEC,FP_DP_SPEC,FP_SP_SPEC,INST_SPEC,LD_SPEC,SVE_INST_SPEC
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL,L2D_CACHE,L2D_CACHE_REFILL
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1I_CACHE,L1I_CACHE_REFILL,LL_CACHE_MISS_RD
        echo CPU_CYCLES,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,IMP_STALL_BACKEND_IQ_LS,INST_RETIRED,L2D_TLB,L2D_TLB_REFILL
        echo CPU_CYCLES,IMP_STALL_BACKEND_IQ_MX,IMP_STALL_BACKEND_IQ_SX,SVE_PRED_EMPTY_SPEC,SVE_PRED_FULL_SPEC,SVE_PRED_PARTIAL_SPEC,SVE_PRED_SPEC
        echo CPU_CYCLES,ASE_INST_SPEC,ASE_SPEC,FP_HP_SPEC,INST_SPEC,PC_WRITE_SPEC,VFP_SPEC
        echo CPU_CYCLES,BR_IMMED_RETIRED,BR_IND_RETIRED,BR_MIS_PRED_RETIRED,BR_RETIRED,BR_RETURN_RETIRED,INST_RETIRED
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,IMP_STALL_BACKEND_IQ_VX,L1D_CACHE_WB,L2D_CACHE_INVAL,STALL_BACKEND_MEMBOUND,STALL_BACKEND_ST,STALL_BACKEND_TLB
        echo CPU_CYCLES,INST_SPEC,STALL_BACKEND_CPUBOUND,STALL_BACKEND_RENAME,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_FLOW,SVE_PRED_SPEC
        ;;
    41:d83 | 41:d84) # neoverse-v3
        echo CPU_CYCLES,OP_RETIRED,OP_SPEC,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_FLUSH,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND,page-faults,task-clock
        echo CPU_CYCLES,STALL_FRONTEND,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_L1I,STALL_FRONTEND_MEM,STALL_FRONTEND_MEMBOUND,STALL_FRONTEND_TLB
        echo CPU_CYCLES,DMB_SPEC,DSB_SPEC,FP_DP_SPEC,INST_SPEC,ISB_SPEC,ST_SPEC
        echo CPU_CYCLES,STALL_BACKEND,STALL_BACKEND_L1D,STALL_BACKEND_MEM,STALL_BACKEND_MEMBOUND,STALL_BACKEND_ST,STALL_BACKEND_TLB
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,DP_SPEC,INST_SPEC,SVE_INST_SPEC,VFP_SPEC
        echo CPU_CYCLES,IMP_NEAR_CAS,L2D_TLB,L2D_TLB_REFILL,RC_ST_SPEC,STREX_FAIL_SPEC,STREX_SPEC
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL,L2D_CACHE,L2D_CACHE_REFILL
        echo CPU_CYCLES,BR_IMMED_RETIRED,BR_IND_RETIRED,BR_MIS_PRED_RETIRED,BR_RETIRED,BR_RETURN_RETIRED,INST_RETIRED
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,IMP_STALL_BACKEND_IQ_LS,IMP_STALL_BACKEND_IQ_VX,L2D_CACHE_INVAL,L2D_CACHE_WB
        echo CPU_CYCLES,IMP_STALL_BACKEND_IQ_MX,IMP_STALL_BACKEND_IQ_SX,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,ASE_INST_SPEC,FP_SP_SPEC,INST_SPEC,LD_SPEC,SVE_PRED_EMPTY_SPEC,SVE_PRED_SPEC
        echo CPU_CYCLES,STALL_BACKEND,STALL_BACKEND_BUSY,STALL_BACKEND_CPUBOUND,STALL_BACKEND_RENAME,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_FLOW
        echo CPU_CYCLES,ASE_SPEC,FP_HP_SPEC,INST_SPEC,SVE_PRED_FULL_SPEC,SVE_PRED_PARTIAL_SPEC,SVE_PRED_SPEC
        echo CPU_CYCLES,CRYPTO_SPEC,INST_RETIRED,INST_SPEC,L1D_CACHE_WB,L1I_CACHE,L1I_CACHE_REFILL
        ;;
    46:003) # monaka
        echo CPU_CYCLES,LD_COMP_WAIT,LD_COMP_WAIT_EX,LD_COMP_WAIT_L1_MISS,LD_COMP_WAIT_L1_MISS_EX,LD_COMP_WAIT_L2_MISS,LD_COMP_WAIT_L2_MISS_EX,LD_COMP_WAIT_PFP_BUSY,LD_COMP_WAIT_PFP_BUSY_EX,page-faults,task-clock
        echo CPU_CYCLES,FLA_VAL_FOR_PRD,FLA_VAL_PRD_CNT,FLB_VAL_FOR_PRD,FLB_VAL_PRD_CNT,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,INST_SPEC,LD_SPEC
        echo CPU_CYCLES,0INST_COMMIT,BR_COMP_WAIT,EU_COMP_WAIT,FL_COMP_WAIT,LD_COMP_WAIT,ROB_EMPTY,SINGLE_MOVPRFX_COMMIT,UOP_ONLY_COMMIT
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,LD_COMP_WAIT_PFP_BUSY,LD_COMP_WAIT_PFP_BUSY_EX,LD_COMP_WAIT_PFP_BUSY_SWPF,SIMD_INST_RETIRED
        echo CPU_CYCLES,ASE_INST_SPEC,DMB_SPEC,DSB_SPEC,FP_DP_SPEC,INST_SPEC,ISB_SPEC,SVE_PRED_SPEC,VFP_SPEC
        echo CPU_CYCLES,ASE_SPEC,BR_IMMED_SPEC,BR_INDIRECT_SPEC,DP_SPEC,FP_HP_SPEC,FP_SP_SPEC,INST_SPEC,ST_SPEC
        echo CPU_CYCLES,0INST_COMMIT,1INST_COMMIT,2INST_COMMIT,3INST_COMMIT,INST_RETIRED,L2D_TLB,L2D_TLB_REFILL,STALL_FRONTEND
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1I_CACHE,L1I_CACHE_REFILL,L2D_CACHE_REFILL
        echo CPU_CYCLES,FP_HP_FIXED_OPS_SPEC,FP_HP_SCALE_OPS_SPEC,INST_RETIRED,ITLB_WALK,L1D_CACHE_REFILL_DM,L1I_TLB,L1I_TLB_REFILL,STALL_BACKEND
        echo CPU_CYCLES,FLA_VAL,L2D_CACHE,L2D_CACHE_BTC,L2D_CACHE_REFILL,ROB_EMPTY,ROB_EMPTY_STQ_BUSY,STREX_SPEC,WFE_WFI_CYCLE
        echo CPU_CYCLES,CRYPTO_SPEC,FLB_VAL,FP_DP_FIXED_OPS_SPEC,FP_DP_SCALE_OPS_SPEC,FP_SP_FIXED_OPS_SPEC,FP_SP_SCALE_OPS_SPEC,INST_SPEC,SVE_INST_SPEC
        ;;
    c0:ac3) # ampereone
        echo CPU_CYCLES,DMB_SPEC,DP_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,VFP_SPEC,page-faults,task-clock
        echo CPU_CYCLES,ASE_SPEC,BR_IMMED_SPEC,BR_INDIRECT_SPEC,CRYPTO_SPEC,INST_SPEC,ST_SPEC
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L1I_CACHE,L1I_CACHE_REFILL,L1I_TLB,L1I_TLB_REFILL
        echo CPU_CYCLES,INST_RETIRED,L2D_CACHE,L2D_CACHE_REFILL,RC_ST_SPEC,STREX_FAIL_SPEC,STREX_SPEC
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_CACHE_REFILL,L1D_TLB,L1D_TLB_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,L2D_CACHE_INVAL,OP_RETIRED,OP_SPEC,STALL_BACKEND,STALL_BACKEND_MEM,STALL_SLOT_BACKEND
        echo CPU_CYCLES,BR_IMMED_RETIRED,BR_MIS_PRED_RETIRED,BR_RETIRED,BR_RETURN_RETIRED,INST_RETIRED
        echo CPU_CYCLES,INST_SPEC,L1D_CACHE,L1D_CACHE_REFILL,L2D_TLB,L2D_TLB_REFILL,LD_SPEC
        ;;
    48:d01) # kunpeng920
        echo CPU_CYCLES,ASE_SPEC,DMB_SPEC,DSB_SPEC,INST_RETIRED,INST_SPEC,ISB_SPEC,L1I_CACHE,L1I_CACHE_REFILL,L2D_CACHE,L2D_CACHE_REFILL,LL_CACHE_MISS_RD,VFP_SPEC,page-faults,task-clock
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,CRYPTO_SPEC,DP_SPEC,FETCH_BUBBLE,INST_SPEC,LD_SPEC,LL_CACHE_MISS_RD,LL_CACHE_RD,MEM_STALL_L1MISS,MEM_STALL_L2MISS,ST_SPEC
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,DTLB_WALK,INST_RETIRED,ITLB_WALK,L1D_CACHE,L1D_CACHE_REFILL,L1D_TLB,L1D_TLB_REFILL,L1I_TLB,L1I_TLB_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,BR_RETIRED,BR_RETURN_RETIRED,L2D_CACHE_INVAL,L2D_TLB,L2D_TLB_REFILL,RC_ST_SPEC,STALL_BACKEND,STALL_FRONTEND,STREX_FAIL_SPEC,STREX_SPEC
        ;;
    4e:010) # vera
        echo CPU_CYCLES,CPU_SLOT,OP_RETIRED,OP_SPEC,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND,STALL_SLOT_FRONTEND_WITHOUT_MISPRED,page-faults,task-clock
        echo CPU_CYCLES,DMB_SPEC,DP_SPEC,DSB_SPEC,FP_DP_SPEC,INST_SPEC,ISB_SPEC
        echo CPU_CYCLES,FAR_CAS,L2D_CACHE_INVAL,NEAR_CAS,RC_ST_SPEC,STREX_FAIL_SPEC,STREX_SPEC
        echo CPU_CYCLES,STALL_BACKEND,STALL_BACKEND_L1D,STALL_BACKEND_MEM,STALL_BACKEND_MEMBOUND,STALL_BACKEND_ST,STALL_BACKEND_TLB
        echo CPU_CYCLES,STALL_FRONTEND,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_FLOW,STALL_FRONTEND_L1I,STALL_FRONTEND_MEM,STALL_FRONTEND_MEMBOUND
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1I_TLB_REFILL,L2D_CACHE_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,FP_SP_SPEC,INST_SPEC,SVE_PRED_EMPTY_SPEC,SVE_PRED_FULL_SPEC,SVE_PRED_PARTIAL_SPEC,SVE_PRED_SPEC
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL,LL_CACHE_MISS_RD
        echo CPU_CYCLES,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,STALL_BACKEND,STALL_BACKEND_BUSY,STALL_BACKEND_CPUBOUND,STALL_BACKEND_RENAME
        echo CPU_CYCLES,ASE_INST_SPEC,BR_IMMED_SPEC,BR_INDIRECT_SPEC,FP_HP_SPEC,INST_SPEC,ST_SPEC
        echo CPU_CYCLES,BR_IMMED_RETIRED,BR_IND_RETIRED,BR_MIS_PRED_RETIRED,BR_RETIRED,BR_RETURN_RETIRED
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,L1I_CACHE,L1I_CACHE_REFILL
        echo CPU_CYCLES,ASE_SPEC,CRYPTO_SPEC,INST_SPEC,LD_SPEC,SVE_INST_SPEC,VFP_SPEC
        echo CPU_CYCLES,L2D_CACHE,L2D_CACHE_REFILL,L2D_TLB,L2D_TLB_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_FLUSH,STALL_FRONTEND_MEMBOUND,STALL_FRONTEND_TLB
        ;;
    ?*) # any other Arm core
        echo CPU_CYCLES,ASE_SPEC,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,ST_SPEC,page-faults,task-clock
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,DP_SPEC,INST_SPEC,LD_SPEC,VFP_SPEC
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L1D_CACHE_REFILL,L1I_TLB,L1I_TLB_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,INST_RETIRED,L1I_CACHE,L1I_CACHE_REFILL,RC_ST_SPEC,STREX_FAIL_SPEC,STREX_SPEC
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL
        echo CPU_CYCLES,INST_RETIRED,L2D_CACHE,L2D_CACHE_INVAL,L2D_CACHE_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,L1D_CACHE,L1D_CACHE_REFILL,L2D_TLB,L2D_TLB_REFILL,STALL_BACKEND_MEM,STALL_FRONTEND
        echo CPU_CYCLES,CRYPTO_SPEC,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,INST_SPEC,STALL_BACKEND
        ;;
    *) # not Arm
        echo cycles,branch-misses,branches,cache-misses,instructions,page-faults,task-clock
        echo cycles,cache-misses,cache-references,stalled-cycles-backend,stalled-cycles-frontend
        ;;
    esac
}

one_run_sets() {
    case $1 in
    46:001) # a64fx
        echo CPU_CYCLES,INST_RETIRED,0INST_COMMIT,BR_COMP_WAIT,EU_COMP_WAIT,LD_COMP_WAIT,ROB_EMPTY,SINGLE_MOVPRFX_COMMIT,UOP_ONLY_COMMIT
        echo CPU_CYCLES,INST_RETIRED,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L1D_CACHE_REFILL,L2D_CACHE_MIBMCH_PRF,L2D_CACHE_REFILL,L2D_CACHE_WB,L2D_SWAP_DM
        echo CPU_CYCLES,INST_RETIRED,0INST_COMMIT,1INST_COMMIT,2INST_COMMIT,3INST_COMMIT,EU_COMP_WAIT,FL_COMP_WAIT
        echo CPU_CYCLES,INST_RETIRED,LD_COMP_WAIT,LD_COMP_WAIT_L1_MISS,LD_COMP_WAIT_L2_MISS,LD_COMP_WAIT_PFP_BUSY
        ;;
    41:d08) # cortex-a72
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE_REFILL,L2D_CACHE_REFILL,L2D_CACHE_WB
        ;;
    41:d0b) # cortex-a76
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE_REFILL,L2D_CACHE_REFILL,L2D_CACHE_WB,STALL_BACKEND,STALL_FRONTEND
        ;;
    41:d41 | 41:d42 | 41:d4b) # cortex-a78
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE_REFILL,L2D_CACHE_REFILL,L2D_CACHE_WB,STALL_BACKEND_MEM,STALL_FRONTEND
        echo CPU_CYCLES,INST_RETIRED,STALL_BACKEND
        ;;
    41:d0c) # neoverse-n1
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE_REFILL,L2D_CACHE_REFILL,L2D_CACHE_WB,STALL_BACKEND,STALL_FRONTEND
        echo CPU_CYCLES,INST_RETIRED,LL_CACHE_MISS_RD
        ;;
    41:d49 | 6d:d49) # neoverse-n2
        echo CPU_CYCLES,INST_RETIRED,BR_MIS_PRED,OP_RETIRED,OP_SPEC,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND
        echo CPU_CYCLES,INST_RETIRED,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L1D_CACHE_REFILL,L2D_CACHE_WB,STALL_BACKEND_MEM
        echo CPU_CYCLES,INST_RETIRED,L2D_CACHE_REFILL,LL_CACHE_MISS_RD
        ;;
    41:d8e) # neoverse-n3
        echo CPU_CYCLES,INST_RETIRED,OP_RETIRED,OP_SPEC,STALL_FRONTEND_FLUSH,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND
        echo CPU_CYCLES,INST_RETIRED,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L1D_CACHE_REFILL,L2D_CACHE_WB,STALL_BACKEND_MEM
        echo CPU_CYCLES,INST_RETIRED,L2D_CACHE_REFILL,LL_CACHE_MISS_RD
        ;;
    41:d40) # neoverse-v1
        echo CPU_CYCLES,INST_RETIRED,BR_MIS_PRED,OP_RETIRED,OP_SPEC,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND
        echo CPU_CYCLES,INST_RETIRED,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L1D_CACHE_REFILL,L2D_CACHE_WB,STALL_BACKEND_MEM
        echo CPU_CYCLES,INST_RETIRED,L2D_CACHE_REFILL,LL_CACHE_MISS_RD
        ;;
    41:d4f) # neoverse-v2
        echo CPU_CYCLES,INST_RETIRED,BR_MIS_PRED,OP_RETIRED,OP_SPEC,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND
        echo CPU_CYCLES,INST_RETIRED,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L1D_CACHE_REFILL,L2D_CACHE_WB,STALL_BACKEND_MEM
        echo CPU_CYCLES,INST_RETIRED,L2D_CACHE_REFILL,LL_CACHE_MISS_RD
        ;;
    41:d83 | 41:d84) # neoverse-v3
        echo CPU_CYCLES,INST_RETIRED,OP_RETIRED,OP_SPEC,STALL_FRONTEND_FLUSH,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND
        echo CPU_CYCLES,INST_RETIRED,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L1D_CACHE_REFILL,L2D_CACHE_WB,STALL_BACKEND_MEM
        echo CPU_CYCLES,INST_RETIRED,L2D_CACHE_REFILL,LL_CACHE_MISS_RD
        ;;
    46:003) # monaka
        echo CPU_CYCLES,INST_RETIRED,0INST_COMMIT,BR_COMP_WAIT,EU_COMP_WAIT,LD_COMP_WAIT,ROB_EMPTY,SINGLE_MOVPRFX_COMMIT,UOP_ONLY_COMMIT
        echo CPU_CYCLES,INST_RETIRED,0INST_COMMIT,1INST_COMMIT,2INST_COMMIT,3INST_COMMIT,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L2D_CACHE_REFILL
        echo CPU_CYCLES,INST_RETIRED,EU_COMP_WAIT,FL_COMP_WAIT,L1D_CACHE_REFILL,LD_COMP_WAIT,LD_COMP_WAIT_L1_MISS,LD_COMP_WAIT_L2_MISS,LD_COMP_WAIT_PFP_BUSY
        ;;
    c0:ac3) # ampereone
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE_REFILL,OP_RETIRED,OP_SPEC,STALL_BACKEND_MEM,STALL_SLOT_BACKEND
        echo CPU_CYCLES,INST_RETIRED,L2D_CACHE_REFILL
        ;;
    48:d01) # kunpeng920
        echo CPU_CYCLES,FETCH_BUBBLE,INST_RETIRED,INST_SPEC,L1D_CACHE_REFILL,L2D_CACHE_REFILL,MEM_STALL_L2MISS
        ;;
    4e:010) # vera
        echo CPU_CYCLES,INST_RETIRED,CPU_SLOT,OP_RETIRED,OP_SPEC,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND
        echo CPU_CYCLES,INST_RETIRED,CPU_SLOT,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L2D_CACHE_REFILL,STALL_SLOT_FRONTEND_WITHOUT_MISPRED
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE_REFILL,STALL_BACKEND_MEM
        ;;
    ?*) # any other Arm core
        echo CPU_CYCLES,INST_RETIRED,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L1D_CACHE_REFILL,L2D_CACHE_REFILL,STALL_FRONTEND
        echo CPU_CYCLES,INST_RETIRED,STALL_BACKEND
        ;;
    *) # not Arm
        echo cycles,cache-misses,instructions,page-faults,task-clock
        ;;
    esac
}
# END written by scripts/update_sweep_sets.py

[ "${sweep_is_library-}" ] || main "$@"
