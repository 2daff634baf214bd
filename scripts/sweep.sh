#!/bin/sh
# Runs a program once for each counter set. Logs go to stdout, progress to stderr.
# shellcheck disable=SC2317 # it takes what only traps call for unreachable

usage() {
    cat <<'END'
usage: sweep.sh [--one-run] [PROGRAM [THREADS [ARGUMENT...]]]    PROGRAM defaults to ./a.out
       sweep.sh [--one-run] -- COMMAND...

The sets are COUNTER1, COUNTER2, ... from the environment, else this CPU's built-in ones.
--one-run deals them over the threads and ranks of a single run.
END
}

say() {
    printf 'sweep.sh: %s\n' "$1" >&2
}

fail() {
    say "$1"
    exit "$2"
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
        echo CPU_CYCLES,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,LD_SPEC,VFP_SPEC,page-faults,task-clock
        echo CPU_CYCLES,ASE_SPEC,BR_IMMED_SPEC,BR_INDIRECT_SPEC,DP_SPEC,INST_SPEC,ST_SPEC
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE_REFILL,L1D_TLB_REFILL,L1I_TLB_REFILL,L2D_CACHE,L2D_CACHE_REFILL
        echo CPU_CYCLES,L1D_CACHE_RD,L1D_CACHE_WR,L1I_CACHE,L1I_CACHE_REFILL,L2D_CACHE_REFILL_RD,PC_WRITE_SPEC
        echo CPU_CYCLES,L1D_CACHE_REFILL_RD,L1D_CACHE_REFILL_WR,L2D_CACHE_RD,L2D_CACHE_REFILL_WR,L2D_CACHE_WB,MEM_ACCESS_WR
        echo CPU_CYCLES,BR_MIS_PRED,BR_PRED,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,MEM_ACCESS_RD
        echo CPU_CYCLES,CRYPTO_SPEC,INST_RETIRED,INST_SPEC,L1D_CACHE_WB,L1I_CACHE_REFILL,L2D_CACHE_WR
        ;;
    41:d0b) # cortex-a76
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,CRYPTO_SPEC,INST_SPEC,ST_SPEC,VFP_SPEC,page-faults,task-clock
        echo CPU_CYCLES,DMB_SPEC,DP_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,LD_SPEC
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE_REFILL,L2D_TLB,L2D_TLB_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,L2D_CACHE,L2D_CACHE_REFILL
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L1I_CACHE,L1I_CACHE_REFILL,L1I_TLB,L1I_TLB_REFILL
        echo CPU_CYCLES,L1D_CACHE,L1D_CACHE_REFILL,L1D_CACHE_WB,L2D_CACHE_WB,L3D_CACHE_REFILL,STALL_BACKEND
        echo CPU_CYCLES,ASE_SPEC,BR_MIS_PRED_RETIRED,BR_RETIRED,INST_RETIRED,INST_SPEC,STALL_FRONTEND
        ;;
    41:d41 | 41:d42 | 41:d4b) # cortex-a78
        echo CPU_CYCLES,CRYPTO_SPEC,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,LD_SPEC,page-faults,task-clock
        echo CPU_CYCLES,ASE_SPEC,BR_IMMED_SPEC,BR_INDIRECT_SPEC,INST_SPEC,ST_SPEC,VFP_SPEC
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL,L2D_CACHE_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1D_TLB,L1I_CACHE_REFILL
        echo CPU_CYCLES,L1D_CACHE_WB,L2D_CACHE_WB,L2D_TLB,L2D_TLB_REFILL,STALL_BACKEND,STALL_FRONTEND
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,LL_CACHE_MISS_RD
        echo CPU_CYCLES,DP_SPEC,INST_SPEC,L2D_CACHE,L2D_CACHE_REFILL,L3D_CACHE_REFILL,STALL_BACKEND_MEM
        echo CPU_CYCLES,L1I_CACHE,L1I_CACHE_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        ;;
    41:d0c) # neoverse-n1
        echo CPU_CYCLES,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,LD_SPEC,VFP_SPEC,page-faults,task-clock
        echo CPU_CYCLES,ASE_SPEC,BR_IMMED_SPEC,BR_INDIRECT_SPEC,CRYPTO_SPEC,INST_SPEC,ST_SPEC
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,L1I_CACHE_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE_REFILL,L2D_CACHE,L2D_CACHE_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,L1D_CACHE,L1D_CACHE_REFILL,L1D_CACHE_WB,L1I_CACHE,L1I_CACHE_REFILL,L2D_CACHE_WB
        echo CPU_CYCLES,DP_SPEC,INST_SPEC,L2D_TLB,L2D_TLB_REFILL,STALL_BACKEND,STALL_FRONTEND
        ;;
    41:d49 | 6d:d49) # neoverse-n2
        echo CPU_CYCLES,BR_MIS_PRED,OP_RETIRED,OP_SPEC,STALL_BACKEND_MEM,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND,page-faults,task-clock
        echo CPU_CYCLES,ASE_INST_SPEC,BR_IMMED_SPEC,BR_INDIRECT_SPEC,FP_SP_SPEC,INST_SPEC,VFP_SPEC
        echo CPU_CYCLES,ASE_SPEC,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,SVE_INST_SPEC
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1I_CACHE_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL
        echo CPU_CYCLES,INST_SPEC,ST_SPEC,SVE_PRED_EMPTY_SPEC,SVE_PRED_FULL_SPEC,SVE_PRED_PARTIAL_SPEC,SVE_PRED_SPEC
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L2D_CACHE,L2D_CACHE_REFILL,L2D_TLB,L2D_TLB_REFILL
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL,L2D_CACHE_WB,STALL_FRONTEND
        echo CPU_CYCLES,CRYPTO_SPEC,DP_SPEC,FP_DP_SPEC,FP_HP_SPEC,INST_SPEC,LD_SPEC
        echo CPU_CYCLES,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,L1D_CACHE_WB,L1I_CACHE,L1I_CACHE_REFILL,STALL_BACKEND
        ;;
    41:d8e) # neoverse-n3
        echo CPU_CYCLES,OP_RETIRED,OP_SPEC,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_FLUSH,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND,page-faults,task-clock
        echo CPU_CYCLES,DMB_SPEC,DP_SPEC,DSB_SPEC,FP_HP_SPEC,INST_SPEC,ISB_SPEC
        echo CPU_CYCLES,STALL_FRONTEND,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_FLOW,STALL_FRONTEND_L1I,STALL_FRONTEND_MEM,STALL_FRONTEND_MEMBOUND
        echo CPU_CYCLES,FP_DP_SPEC,FP_SP_SPEC,INST_SPEC,ST_SPEC,SVE_INST_SPEC,VFP_SPEC
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,INST_RETIRED,ITLB_WALK,L1D_TLB_REFILL,L1I_TLB,L1I_TLB_REFILL
        echo CPU_CYCLES,DTLB_WALK,IMP_STALL_BACKEND_IQ_MX,IMP_STALL_BACKEND_IQ_SX,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL
        echo CPU_CYCLES,STALL_BACKEND,STALL_BACKEND_L1D,STALL_BACKEND_MEM,STALL_BACKEND_MEMBOUND,STALL_BACKEND_ST,STALL_BACKEND_TLB
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L2D_CACHE,L2D_CACHE_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,L2D_TLB,L2D_TLB_REFILL,STALL_BACKEND,STALL_BACKEND_BUSY,STALL_BACKEND_CPUBOUND,STALL_BACKEND_RENAME
        echo CPU_CYCLES,BR_IMMED_RETIRED,BR_IND_RETIRED,BR_MIS_PRED_RETIRED,BR_RETIRED,BR_RETURN_RETIRED,L1D_CACHE_WB
        echo CPU_CYCLES,ASE_INST_SPEC,ASE_SPEC,INST_SPEC,LD_SPEC,SVE_PRED_PARTIAL_SPEC,SVE_PRED_SPEC
        echo CPU_CYCLES,IMP_STALL_BACKEND_IQ_VX,INST_RETIRED,L1I_CACHE,L1I_CACHE_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,CRYPTO_SPEC,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,INST_SPEC,L2D_CACHE_WB,PC_WRITE_SPEC
        echo CPU_CYCLES,IMP_STALL_BACKEND_IQ_LS,STALL_FRONTEND_MEMBOUND,STALL_FRONTEND_TLB,SVE_PRED_EMPTY_SPEC,SVE_PRED_FULL_SPEC,SVE_PRED_SPEC
        ;;
    41:d83 | 41:d84) # neoverse-v3
        echo CPU_CYCLES,OP_RETIRED,OP_SPEC,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_FLUSH,STALL_SLOT_BACKEND,STALL_SLOT_FRONTEND,page-faults,task-clock
        echo CPU_CYCLES,DMB_SPEC,DSB_SPEC,FP_DP_SPEC,INST_SPEC,ISB_SPEC,ST_SPEC
        echo CPU_CYCLES,STALL_FRONTEND,STALL_FRONTEND_CPUBOUND,STALL_FRONTEND_FLOW,STALL_FRONTEND_L1I,STALL_FRONTEND_MEM,STALL_FRONTEND_MEMBOUND
        echo CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,DP_SPEC,FP_SP_SPEC,INST_SPEC,VFP_SPEC
        echo CPU_CYCLES,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1I_TLB_REFILL,L2D_CACHE_REFILL,L2D_TLB_REFILL
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL,LL_CACHE_MISS_RD
        echo CPU_CYCLES,IMP_STALL_BACKEND_IQ_MX,IMP_STALL_BACKEND_IQ_SX,STALL_BACKEND,STALL_BACKEND_MEMBOUND,STALL_BACKEND_ST,STALL_BACKEND_TLB
        echo CPU_CYCLES,STALL_BACKEND,STALL_BACKEND_BUSY,STALL_BACKEND_CPUBOUND,STALL_BACKEND_L1D,STALL_BACKEND_MEM,STALL_BACKEND_MEMBOUND
        echo CPU_CYCLES,ASE_INST_SPEC,ASE_SPEC,FP_HP_SPEC,INST_SPEC,SVE_INST_SPEC,SVE_PRED_SPEC
        echo CPU_CYCLES,BR_IMMED_RETIRED,BR_IND_RETIRED,BR_MIS_PRED_RETIRED,BR_RETIRED,BR_RETURN_RETIRED,L1D_CACHE_WB
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,L1I_CACHE,L1I_CACHE_REFILL
        echo CPU_CYCLES,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,IMP_STALL_BACKEND_IQ_VX,L2D_CACHE_WB,L2D_TLB,L2D_TLB_REFILL
        echo CPU_CYCLES,STALL_BACKEND_CPUBOUND,STALL_BACKEND_RENAME,SVE_PRED_EMPTY_SPEC,SVE_PRED_FULL_SPEC,SVE_PRED_PARTIAL_SPEC,SVE_PRED_SPEC
        echo CPU_CYCLES,CRYPTO_SPEC,INST_SPEC,L2D_CACHE,L2D_CACHE_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,IMP_STALL_BACKEND_IQ_LS,INST_SPEC,LD_SPEC,STALL_FRONTEND_MEMBOUND,STALL_FRONTEND_TLB
        ;;
    ?*) # any other Arm core
        echo CPU_CYCLES,CRYPTO_SPEC,DMB_SPEC,DSB_SPEC,INST_SPEC,ISB_SPEC,ST_SPEC,page-faults,task-clock
        echo CPU_CYCLES,ASE_SPEC,BR_IMMED_SPEC,BR_INDIRECT_SPEC,INST_SPEC,LD_SPEC,VFP_SPEC
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,INST_RETIRED,L2D_TLB,L2D_TLB_REFILL,LL_CACHE_MISS_RD,LL_CACHE_RD
        echo CPU_CYCLES,INST_RETIRED,ITLB_WALK,L1I_TLB,L1I_TLB_REFILL,L2D_CACHE,L2D_CACHE_REFILL
        echo CPU_CYCLES,DTLB_WALK,INST_RETIRED,L1D_TLB,L1D_TLB_REFILL,L1I_CACHE,L1I_CACHE_REFILL
        echo CPU_CYCLES,BR_MIS_PRED_RETIRED,BR_RETIRED,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC,STALL_BACKEND,STALL_FRONTEND
        echo CPU_CYCLES,DP_SPEC,INST_RETIRED,INST_SPEC,L1D_CACHE,L1D_CACHE_REFILL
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

has_pmu() (
    set +f
    sweep_devices=${PERF_SYSFS:-/sys}/bus/event_source/devices
    for sweep_file in "$sweep_devices"/cpu/type "$sweep_devices"/*/cpus; do
        [ ! -e "$sweep_file" ] || return 0
    done
    return 1
)

# The core that the first allowed CPU has, as implementer:part; empty if it is not Arm.
core_id() {
    sweep_cpu=$(sed -n 's/^Cpus_allowed_list:[^0-9]*\([0-9]*\).*/\1/p' /proc/self/status)
    sweep_file=${PERF_SYSFS:-/sys}/devices/system/cpu/cpu${sweep_cpu:-0}/regs/identification/midr_el1
    [ -r "$sweep_file" ] || return 0
    read -r sweep_midr <"$sweep_file"
    printf '%02x:%03x' $((sweep_midr >> 24 & 0xff)) $((sweep_midr >> 4 & 0xfff))
}

# One set a line. Quotes are dropped so that `export $(perf-helper plan)` works.
counter_sets() {
    for sweep_number in $(env | sed -n 's/^COUNTER\([0-9][0-9]*\)=.*/\1/p' | sort -n -u); do
        eval "printf '%s' \"\${COUNTER$sweep_number-}\"" | tr -d '" \t\r\n'
        echo
    done | grep . && return
    if ! has_pmu; then
        # Asking for cycles makes the library say why there are none.
        echo cycles,instructions,task-clock,page-faults
    elif [ "$sweep_one_run" ]; then
        one_run_sets "$(core_id)"
    else
        built_in_sets "$(core_id)"
    fi
}

# PERF_EVENTS for these sets. Cycles and instructions show whether the threads did like work.
dealt() {
    sweep_witnesses=
    ! has_pmu || sweep_witnesses=cycles,instructions,
    printf '%s\n' "$1" | sed "/^CPU_CYCLES,INST_RETIRED,/!s/^/$sweep_witnesses/" |
        tr '\n' ';' | sed 's/;$//'
}

# Those of these sets that a thread has counted; all of them if the logs do not say.
counted_sets() {
    sweep_lines=$(logs | sed -n 's/^# perf_helper section=.* set=\([0-9]*\).*/\1/p' | sort -u |
        while read -r sweep_number; do echo "$((sweep_number + 1))p"; done)
    printf '%s\n' "$1" | sed -n "${sweep_lines:-p}"
}

# The files of the current run, in whole lines. A process that was killed leaves a snapshot.
logs() (
    set +f
    for sweep_file in "$sweep_folder"/*.log "$sweep_folder"/*.snapshot; do
        [ ! -s "$sweep_file" ] || printf '%s\0' "$sweep_file"
    done | xargs -0 -r grep -a -h ''
)

ompi_setting() {
    printf '%s\n' "$(env)" "$sweep_ompi" |
        sed -n -e "s/^OMPI_MCA_$1=//p" -e "s/^mca:.*:param:$1:value://p" | head -n 1 | tr -d '"'
}

# Whether the command, or a script that it names, holds this text.
mentions() {
    sweep_text=$1
    shift
    for sweep_word; do
        case $sweep_word in *"$sweep_text"*) return ;; esac
        if is_script "$sweep_word" && grep -qs "$sweep_text" -- "$sweep_word"; then return; fi
    done
    return 1
}

is_script() {
    case $1 in
    *.sh) [ -f "$1" ] ;;
    *) [ -f "$1" ] && [ -x "$1" ] && [ "$(head -c 2 -- "$1" 2>/dev/null | tr -d '\0')" = '#!' ] ;;
    esac
}

# Makes Open MPI pass these variables on to other hosts; collect/openmpi.py explains how.
# What must be added to the command's own options is left in sweep_list_tail and sweep_tune_tail.
forward_variables() {
    sweep_names=$(env | sed -n -E 's/^(PERF_[A-Z]*)=.*/\1/p')
    [ -z "$sweep_auto" ] || sweep_names="$sweep_names LD_PRELOAD"
    [ -z "$sweep_threads" ] || sweep_names="$sweep_names OMP_NUM_THREADS OMP_PROC_BIND"
    sweep_ompi=$(OMPI_MCA_mca_base_component_path=/dev/null \
        ompi_info --parsable --level 9 --param mca base </dev/null 2>/dev/null)
    sweep_delimiter=$(ompi_setting mca_base_env_list_delimiter)
    sweep_list_tail='' sweep_tune_tail=''
    export PMIX_MCA_pmdl_ompi_include_envars="${PMIX_MCA_pmdl_ompi_include_envars:-OMPI_*,OPAL_*}"
    for sweep_name in $sweep_names; do
        PMIX_MCA_pmdl_ompi_include_envars=$PMIX_MCA_pmdl_ompi_include_envars,$sweep_name
        sweep_list_tail=$sweep_list_tail${sweep_delimiter:-;}$sweep_name
        echo "-x $sweep_name"
    done >"$sweep_folder/.open-mpi"

    sweep_list=$(ompi_setting mca_base_env_list)
    if [ "$sweep_list" ]; then
        export OMPI_MCA_mca_base_env_list="$sweep_list$sweep_list_tail"
    elif ! mentions mca_base_env_list "$@" && [ "$sweep_folder" = "${sweep_folder#*[,:]}" ]; then
        sweep_files=$(ompi_setting mca_base_envar_file_prefix)
        export OMPI_MCA_mca_base_envar_file_prefix="${sweep_files:+$sweep_files,}$sweep_folder/.open-mpi"
        case $* in *mpirun* | *mpiexec* | *orterun*) sweep_tune_tail=,$sweep_folder/.open-mpi ;; esac
    fi
}

# The running processes of the job, also those whose wrapper script has already ended.
processes_of_run() (
    set +f
    grep -l -s -F "PERF_RUN=$PERF_RUN" /proc/[0-9]*/environ | cut -d / -f 3
)

children() (
    set +f
    grep -l -s -E "^PPid:.$1\$" /proc/[0-9]*/status | cut -d / -f 3
)

# usage: status_of PID FIELD
status_of() {
    sed -n "s/^$2:.//p" "/proc/$1/status" 2>/dev/null
}

is_running() {
    grep -qs '^State:.[^Z]' "/proc/$1/status"
}

# usage: has_signal PID SigCgt|SigIgn NUMBER
has_signal() {
    sweep_mask=$(status_of "$1" "$2" | sed 's/.*\(........\)$/\1/')
    [ $((0x${sweep_mask:-0} >> ($3 - 1) & 1)) -eq 1 ]
}

is_among() {
    for sweep_each in $2; do
        [ "$sweep_each" != "$1" ] || return 0
    done
    return 1
}

# It ends by a signal that was sent to our whole group. Many programs write a checkpoint on the
# first signal and give up on a second, so that one must not be repeated.
start_bystander() {
    env -u PERF_RUN sh -c 'ulimit -c 0; exec sleep 9999999' >/dev/null 2>&1 &
    sweep_bystander=$!
}

group_was_signalled() {
    sleep 0.2 # A scheduler signals one process after another.
    ! is_running "$sweep_bystander"
}

# The keys of a terminal signal the group in its foreground.
is_in_foreground() {
    sed 's/.*) //' /proc/$$/stat | {
        read -r _ _ sweep_group _ _ sweep_foreground _
        [ "$sweep_group" = "$sweep_foreground" ]
    }
}

was_reached() {
    [ "$sweep_group_got" ] && [ "$(status_of "$1" NSpgid)" = "$(status_of $$ NSpgid)" ] &&
        ! has_signal "$1" SigIgn "$sweep_group_got"
}

# From process $1 down. One that has a handler, such as a launcher, is left to tell its children.
recipients() {
    if ! has_signal "$1" SigCgt "$sweep_signal"; then
        for sweep_child in $(children "$1"); do recipients "$sweep_child"; done
    fi
    echo "$1"
}

signal_from() {
    for sweep_recipient in $(recipients "$1"); do
        sweep_signalled="$sweep_signalled $sweep_recipient"
        was_reached "$sweep_recipient" || kill "-$sweep_signal" "$sweep_recipient" 2>/dev/null
    done
}

# Passes signal number $1 on. A shell makes its background jobs ignore INT and QUIT, so for those
# they get TERM.
stop_job() {
    sweep_stopped=$((128 + $1)) sweep_woken=1 sweep_signal=$1 sweep_group_got=
    [ "$sweep_job" ] || return 0
    say "stopping. Until the job has ended, its logs are in ${sweep_folder}."
    case $1 in
    2 | 3) sweep_signal=15 && is_in_foreground ;;
    *) group_was_signalled ;;
    esac && sweep_group_got=$1
    signal_from "$sweep_job"
}

warn_job() {
    sweep_woken=1
    [ "$sweep_job" ] || return 0
    if group_was_signalled; then start_bystander; else kill -s "$1" "$sweep_job"; fi
}

# A wrapper script dies at once, while its program is still writing its results.
await_the_rest() {
    sweep_deadline=$(($(date +%s) + 10))
    while [ "$(date +%s)" -le $sweep_deadline ]; do
        sweep_rest=
        for sweep_pid in $(processes_of_run); do
            ! is_running "$sweep_pid" || sweep_rest="$sweep_rest $sweep_pid"
        done
        [ "$sweep_rest" ] || break
        for sweep_pid in $sweep_rest; do
            is_among "$sweep_pid" "$sweep_signalled" ||
                is_among "$(status_of "$sweep_pid" PPid)" "$sweep_rest" || signal_from "$sweep_pid"
        done
        sleep 0.1
    done
}

# Leaves the status in sweep_status. In the background, since traps wait for the foreground.
run_job() {
    sweep_signalled=''
    start_bystander
    # Opening a redirected file again gives every run all of it.
    if [ -f /proc/self/fd/0 ] && [ -r /proc/self/fd/0 ]; then
        "$@" </proc/$$/fd/0 &
    else
        { "$@" <&7 7<&- & } 7<&0
    fi
    sweep_job=$! sweep_woken=1
    while [ "$sweep_woken" ]; do
        sweep_woken=
        wait "$sweep_job" 2>/dev/null
        sweep_status=$?
    done
    sweep_job=
    kill -s KILL "$sweep_bystander" 2>/dev/null # Until it has started, it has our traps.
    wait "$sweep_bystander" 2>/dev/null
    [ -z "$sweep_stopped" ] || await_the_rest
}

explain_failure() {
    for sweep_word; do
        if is_script "$sweep_word" && head -n 1 -- "$sweep_word" | grep -q "$(printf '\r')\$"; then
            say "$sweep_word has Windows line ends (CRLF). Convert it with dos2unix."
        elif is_script "$sweep_word" && [ -x "$sweep_word" ] && ! grep -q '^#!' -- "$sweep_word"; then
            say "$sweep_word has no #! line, which a launcher needs."
        fi
    done
    sweep_signal=
    [ "$sweep_status" -le 128 ] || sweep_signal=$(kill -l $((sweep_status - 128)) 2>/dev/null)
    say "run $sweep_done ended with status $sweep_status${sweep_signal:+ (SIG$sweep_signal)}"
}

# Variables here start with sweep_, so that the program's own environment is left as it is.
sweep_one_run='' sweep_threads='' sweep_auto='' sweep_job='' sweep_stopped=''
if [ "${1-}" = --one-run ]; then
    sweep_one_run=1
    shift
fi
case ${1-} in
-h | --help)
    usage
    exit
    ;;
--)
    shift
    [ $# -gt 0 ] || fail "give a command after --" 2
    ;;
-*)
    usage >&2
    exit 2
    ;;
*)
    sweep_program=${1:-./a.out}
    case $sweep_program in
    */*) ;;
    *) [ ! -f "$sweep_program" ] || sweep_program=./$sweep_program ;;
    esac
    [ $# -eq 0 ] || shift
    if [ $# -gt 0 ]; then
        case $1 in
        '' | 0* | *[!0-9]*) fail "THREADS is a number, not '$1'. Or use: sweep.sh -- COMMAND..." 2 ;;
        esac
        # The runtime spreads threads over the CPUs that the job was given, whichever they are.
        export OMP_NUM_THREADS="$1" OMP_PROC_BIND="${OMP_PROC_BIND:-spread}"
        sweep_threads=$1
        shift
    fi
    set -- "$sweep_program" "$@"
    ;;
esac
case $1 in
*=*) [ -e "$1" ] || fail "$1 sets a variable. Set it before sweep.sh, or put env before it." 127 ;;
esac
command -v "$1" >/dev/null || fail "$1 is not a program that can be run" 127
case ${LD_PRELOAD-} in *libperf_helper_auto*) sweep_auto=1 ;; esac

# Launchers splice the ranks' output, so each process writes a file that other hosts can reach.
sweep_folder=$(mktemp -d "$PWD/perf-helper-sweep-XXXXXX" 2>/dev/null || mktemp -d) ||
    fail "cannot make a folder for the logs, here or in TMPDIR" 1
sweep_own_output=${PERF_OUTPUT-}
PERF_OUTPUT=${PERF_OUTPUT:-$(printf '%s' "$sweep_folder" | sed 's/%/%%/g')/%h-%p.log}
PERF_RUN=$(od -A n -N 8 -t x8 /dev/urandom | tr -d ' ')
export PERF_OUTPUT PERF_RUN PERF_FLUSH="${PERF_FLUSH-60}" PERF_EVENTS='' PERF_PASS=''
set -f
forward_variables "$@"
sweep_before=
for sweep_word; do
    shift
    case $sweep_before in
    mca_base_env_list) set -- "$@" "$sweep_word$sweep_list_tail" ;;
    --tune | -tune) set -- "$@" "$sweep_word$sweep_tune_tail" ;;
    *) set -- "$@" "$sweep_word" ;;
    esac
    sweep_before=$sweep_word
done

trap 'stop_job 1' HUP
trap 'stop_job 2' INT
trap 'stop_job 3' QUIT
trap 'stop_job 15' TERM
trap 'stop_job 24' XCPU
trap 'warn_job USR1' USR1
trap 'warn_job USR2' USR2

sweep_left=$(counter_sets)
sweep_total=$(printf '%s\n' "$sweep_left" | grep -c .)
sweep_done=0 sweep_status=0
while [ "$sweep_left" ] && [ "${sweep_stopped:-$sweep_status}" -eq 0 ]; do
    sweep_done=$((sweep_done + 1))
    PERF_PASS=$sweep_done
    if [ "$sweep_one_run" ]; then
        sweep_hand=$(printf '%s\n' "$sweep_left" | head -n 32)
        PERF_EVENTS=$(dealt "$sweep_hand")
        [ $sweep_done -eq 1 ] || say "the program has too few threads for all sets in one run"
        say "run $sweep_done, with sets dealt over the threads: $PERF_EVENTS"
        run_job "$@"
        sweep_left=$(printf '%s\n' "$sweep_left" | grep -v -x -F -e "$(counted_sets "$sweep_hand")")
    else
        PERF_EVENTS=$(printf '%s\n' "$sweep_left" | head -n 1)
        say "run $sweep_done of $sweep_total: $PERF_EVENTS"
        run_job "$@"
        sweep_left=$(printf '%s\n' "$sweep_left" | sed 1d)
    fi
    if [ "$sweep_auto" ] && [ -z "$sweep_own_output$(logs | head -n 1)" ]; then
        say "no OpenMP region or MPI call was seen. A statically linked program cannot be preloaded."
    fi
    logs || fail "cannot print the logs. They are kept in $sweep_folder." 1
    find "$sweep_folder" -type f ! -name .open-mpi -exec rm -f {} +
done
rm -rf "$sweep_folder"
sweep_status=${sweep_stopped:-$sweep_status}
[ "$sweep_status" -eq 0 ] || explain_failure "$@"
exit "$sweep_status"
