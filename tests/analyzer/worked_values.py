"""Synthetic counts, and what every formula must make of them, worked without the catalog.

Counts are in millions. Each case is one thread that runs for 2 ms, so one million
events a section are 0.5 G events a second, and one million 64-byte lines are 32 GB/s.
"""

SECONDS = 0.002
MILLION = 1e6


def table(text):
    return {name: float(value) for name, value in (word.rsplit("=", 1) for word in text.split())}


COUNTS = table("""
CPU_CYCLES=4 INST_RETIRED=5 INST_SPEC=8 OP_SPEC=10 OP_RETIRED=9 BR_MIS_PRED=0.04 BR_PRED=0.8
STALL_SLOT=16.4 STALL_SLOT_FRONTEND=6 STALL_SLOT_BACKEND=10 STALL_FRONTEND=1 STALL_BACKEND=2
STALL_FRONTEND_CPUBOUND=0.4 STALL_FRONTEND_FLUSH=0.1 STALL_FRONTEND_FLOW=0.22
STALL_FRONTEND_MEMBOUND=0.5 STALL_FRONTEND_L1I=0.3 STALL_FRONTEND_MEM=0.1 STALL_FRONTEND_TLB=0.06
STALL_BACKEND_CPUBOUND=0.3 STALL_BACKEND_RENAME=0.21 STALL_BACKEND_BUSY=0.18
STALL_BACKEND_MEMBOUND=1.6 STALL_BACKEND_L1D=0.24 STALL_BACKEND_MEM=0.96 STALL_BACKEND_TLB=0.08
STALL_BACKEND_ST=0.32 FP_SCALE_OPS_SPEC=6 FP_FIXED_OPS_SPEC=4
FP_DP_SCALE_OPS_SPEC=3 FP_DP_FIXED_OPS_SPEC=2.5 FP_SP_SCALE_OPS_SPEC=2 FP_SP_FIXED_OPS_SPEC=1.1
FP_HP_SCALE_OPS_SPEC=1 FP_HP_FIXED_OPS_SPEC=0.4
SVE_PRED_SPEC=2 SVE_PRED_FULL_SPEC=1.5 SVE_PRED_PARTIAL_SPEC=0.4 SVE_PRED_EMPTY_SPEC=0.1
L1D_CACHE=2 L1D_CACHE_REFILL=0.2 L1D_CACHE_WB=0.07 L1I_CACHE=1 L1I_CACHE_REFILL=0.015
L2D_CACHE=0.5 L2D_CACHE_REFILL=0.125 L2D_CACHE_WB=0.025 L3D_CACHE_REFILL=0.035
LL_CACHE_RD=0.1 LL_CACHE_MISS_RD=0.03 L1D_TLB=2.5 L1D_TLB_REFILL=0.05 L1I_TLB=0.8
L1I_TLB_REFILL=0.004 L2D_TLB=0.06 L2D_TLB_REFILL=0.009 DTLB_WALK=0.0075 ITLB_WALK=0.002
L2I_TLB=0.005 L2I_TLB_REFILL=0.001 BR_RETIRED=0.5 BR_MIS_PRED_RETIRED=0.035 BR_IMMED_RETIRED=0.4
BR_IND_RETIRED=0.09 BR_RETURN_RETIRED=0.03 LD_SPEC=2 ST_SPEC=0.96 DP_SPEC=2.4 VFP_SPEC=0.32
ASE_SPEC=0.48 ASE_INST_SPEC=0.72 SVE_INST_SPEC=1.36 BR_IMMED_SPEC=0.64 BR_INDIRECT_SPEC=0.24
PC_WRITE_SPEC=1.04 CRYPTO_SPEC=0.016 ISB_SPEC=0.008 DSB_SPEC=0.04 DMB_SPEC=0.08 FP_HP_SPEC=0.056
FP_SP_SPEC=0.56 FP_DP_SPEC=1.12 task-clock=1.5 page-faults=0.0003 context-switches=0.00001
cpu-migrations=0.000002 L1D_CACHE_RD=1.3 L1D_CACHE_WR=0.6 L1D_CACHE_REFILL_RD=0.13
L1D_CACHE_REFILL_WR=0.06 L2D_CACHE_RD=0.33 L2D_CACHE_WR=0.17 L2D_CACHE_REFILL_RD=0.11
L2D_CACHE_REFILL_WR=0.014 MEM_ACCESS_RD=2.1 MEM_ACCESS_WR=0.99
0INST_COMMIT=2.4 1INST_COMMIT=0.6 2INST_COMMIT=0.44 3INST_COMMIT=0.2 4INST_COMMIT=0.3
LD_COMP_WAIT=1.2 LD_COMP_WAIT_EX=0.3 LD_COMP_WAIT_L2_MISS=0.52 LD_COMP_WAIT_L2_MISS_EX=0.12
LD_COMP_WAIT_L1_MISS=0.28 LD_COMP_WAIT_L1_MISS_EX=0.08 LD_COMP_WAIT_PFP_BUSY=0.16
LD_COMP_WAIT_PFP_BUSY_EX=0.04 LD_COMP_WAIT_PFP_BUSY_SWPF=0.02 EU_COMP_WAIT=0.48 FL_COMP_WAIT=0.34
BR_COMP_WAIT=0.1 ROB_EMPTY=0.32 ROB_EMPTY_STQ_BUSY=0.18 WFE_WFI_CYCLE=0.012 UOP_ONLY_COMMIT=0.068
SINGLE_MOVPRFX_COMMIT=0.028 FLA_VAL=2 FLB_VAL=1 FLA_VAL_PRD_CNT=24 FLB_VAL_PRD_CNT=10
L2D_SWAP_DM=0.02 L2D_CACHE_MIBMCH_PRF=0.005 L1D_CACHE_REFILL_DM=0.09 L2D_CACHE_REFILL_DM=0.055
L2D_CACHE_REFILL_PRF=0.07 L1_MISS_WAIT=9 L2_MISS_WAIT=52 L2_MISS_COUNT=0.25
L2D_CACHE_SWAP_LOCAL=0.04 L2_PIPE_COMP_PF_L2MIB_MCH=0.01 BUS_READ_TOTAL_MEM=0.5
BUS_WRITE_TOTAL_MEM=0.25 EA_CORE=1 EA_L2=0.5 EA_MEMORY=0.25 SVE_INST_RETIRED=1.1
SIMD_INST_RETIRED=1.3 FP_SPEC=1.6 FP_FMA_SPEC=1.2 FP_RECPE_SPEC=0.08 FP_CVT_SPEC=0.04
FP_MV_SPEC=0.12 ASE_SVE_INT_SPEC=0.2 PRD_SPEC=0.28 BASE_LD_REG_SPEC=0.56 ASE_SVE_LD_SPEC=1.44
FP_LD_SPEC=0.16 SVE_LDR_REG_SPEC=0.24 SVE_LDR_PREG_SPEC=0.032 BC_LD_SPEC=0.048
ASE_SVE_LD_MULTI_SPEC=0.064 SVE_LD_GATHER_SPEC=0.088 SVE_LDFF_SPEC=0.008 BASE_ST_REG_SPEC=0.32
ASE_SVE_ST_SPEC=0.64 FP_ST_SPEC=0.072 SVE_STR_REG_SPEC=0.104 SVE_STR_PREG_SPEC=0.024
ASE_SVE_ST_MULTI_SPEC=0.056 SVE_ST_SCATTER_SPEC=0.112 PRF_SPEC=0.36 SVE_PRF_GATHER_SPEC=0.096
SVE_PRF_CONTIG_SPEC=0.128 DCZVA_SPEC=0.136 SVE_MOVPRFX_SPEC=0.144 LDST_SPEC=2.95 EXC_IRQ=0.00003
EXC_FIQ=0.000001 cycles=4 instructions=5 cache-references=0.4 cache-misses=0.06 branches=0.7
branch-misses=0.014 stalled-cycles-frontend=0.2 stalled-cycles-backend=1.4
nvidia_scf_pmu/cmem_rd_data/=0.5 nvidia_scf_pmu/cmem_wr_total_bytes/=4
arm_cmn/type=0x5,eventid=0xd/=0.6 arm_cmn/type=0x5,eventid=0xc/=0.1
arm_cmn/type=0x200,eventid=0xd/=0.35 arm_cmn/type=0x200,eventid=0xc/=0.05
arm_cmn/type=0x103,eventid=0x56/=0.1
L1_PIPE0_VAL=1.5 L1_PIPE1_VAL=1.3 L2_PIPE_VAL=1.2 EXA_VAL=0.48 EXB_VAL=0.68 EAGA_VAL=1.12
EAGB_VAL=1.24 L1D_CACHE_REFILL_PRF=0.11 L1D_CACHE_REFILL_HWPRF=0.08 L2D_CACHE_REFILL_HWPRF=0.056
BUS_WRITE_TOTAL_CMG0=0.25 BUS_WRITE_TOTAL_CMG1=0.01 BUS_WRITE_TOTAL_CMG2=0.02
BUS_WRITE_TOTAL_CMG3=0.03 IMP_STALL_BACKEND_IQ_LS=0.08 IMP_STALL_BACKEND_IQ_SX=0.03
IMP_STALL_BACKEND_IQ_MX=0.02 IMP_STALL_BACKEND_IQ_VX=0.06
amd_umc/event=0xa,rdwrmask=1/=0.5 amd_umc/event=0xa,rdwrmask=2/=0.125
FLA_VAL_FOR_PRD=1 FLB_VAL_FOR_PRD=0.625 FETCH_BUBBLE=2 MEM_STALL_L1MISS=1.4 MEM_STALL_L2MISS=1
L2D_CACHE_INVAL=0.006 L1D_CACHE_INVAL=0.008 L2D_CACHE_BTC=0.01 STREX_SPEC=0.02 STREX_FAIL_SPEC=0.005
RC_ST_SPEC=0.004 CAS_NEAR_SPEC=0.003 CAS_FAR_SPEC=0.001 IMP_NEAR_CAS=0.002 NEAR_CAS=0.007
FAR_CAS=0.001 STREX_PASS_SPEC=0.015 CPU_SLOT=32 STALL_SLOT_FRONTEND_WITHOUT_MISPRED=4
""")

# What each kind of CPU must give, and nothing else. Lines have 64 bytes, and SVE 128 bits, unless
# a later value says otherwise. The thread makes 4 calls, and one of 0.5 ms to a nested section, at
# 4 us a pair. Its host's counters run for 2.5 ms. Only --auto measures waits.
_ANY = """
seconds=0.002 self_seconds=0.0015 calls=4 imbalance=1 overhead_percentage=1 ghz=2 ipc=1.25
cpu_utilization=75 page_faults_per_second=150000 context_switches_per_second=5000
migrations_per_second=1000 rank_imbalance=1 thread_imbalance=1 shortest_call_seconds=0.0001
longest_call_seconds=0.0009 wait_seconds=nan mpi_seconds=nan mpi_calls=nan total_ghz=2
lock_seconds=nan mpi_bytes=nan
"""
_ARM = f"""{_ANY}
l1d_cache_mpki=40 l1i_cache_mpki=3 l1i_cache_miss_ratio=0.015 l2_cache_mpki=25
l2_cache_miss_ratio=0.25 l1d_tlb_mpki=10 l1i_tlb_mpki=0.8 branch_mpki=7
branch_misprediction_ratio=0.07 load_percentage=25 store_percentage=12 integer_dp_percentage=30
scalar_fp_percentage=4 simd_percentage=6 branch_percentage=11 crypto_percentage=0.2
barrier_percentage=1.6
"""
_STALLS = " frontend_stalled_cycles=25 backend_stalled_cycles=50 "
_WITH_TLBS = f"""{_ARM}
l1d_cache_miss_ratio=0.1 l1d_tlb_miss_ratio=0.02 l1i_tlb_miss_ratio=0.005 l2_tlb_mpki=1.8
l2_tlb_miss_ratio=0.15 dtlb_mpki=1.5 dtlb_walk_ratio=0.003 itlb_mpki=0.4 itlb_walk_ratio=0.0025
l2_tlb_refills_per_second=4.5e6 invalidations_pkc=1.5 atomics_pkc=6
"""
_ARM_8_2 = f"""{_WITH_TLBS} {_STALLS}
ll_cache_read_mpki=6 ll_cache_read_miss_ratio=0.3 ll_cache_read_hit_ratio=0.7
exclusive_failure_percentage=25
"""
_TRAFFIC = " l1d_refill_gbs=6.4 l1d_writeback_gbs=2.24 l2_refill_gbs=4 l2_writeback_gbs=0.8 "
_FLOPS = """
gflops=5 sve_flop_percentage=60 fp_ops_per_cycle=2.5 sve_fp_ops_per_cycle=1.5
"""
_PAPI = " PAPI_TOT_CYC=4e6 PAPI_TOT_INS=5e6 PAPI_BR_MSP=4e4 PAPI_L1_ICA=1e6 PAPI_L1_ICM=15e3 "
_A76 = _ARM_8_2 + _TRAFFIC + "l3_refill_gbs=1.12 "
_N1 = _ARM_8_2 + _TRAFFIC + "ll_demand_read_gbs=0.96 "
_SVE = f"""{_FLOPS}
memory_stalled_cycles=24 nonsve_fp_ops_per_cycle=1 sve_predicate_percentage=25
sve_predicate_full_percentage=75 sve_predicate_partial_percentage=20
sve_predicate_empty_percentage=5 neon_all_percentage=9 sve_all_percentage=17
"""
_PRECISIONS = " fp16_percentage=0.7 fp32_percentage=7 fp64_percentage=14 "
_ARM_9 = _N1 + _SVE + _PRECISIONS
_STALL_DETAIL = """
frontend_core_bound=40 frontend_core_flush_bound=25 frontend_core_flow_bound=55
frontend_mem_bound=50 frontend_mem_cache_bound=80 frontend_cache_l1i_bound=75
frontend_cache_l2i_bound=25 frontend_mem_tlb_bound=12 backend_core_bound=15
backend_core_rename_bound=70 backend_busy_bound=9 backend_mem_bound=80 backend_mem_cache_bound=75
backend_cache_l1d_bound=20 backend_cache_l2d_bound=80 backend_mem_tlb_bound=5
backend_mem_store_bound=20 l2_stalled_cycles=6
branch_direct_ratio=0.8 branch_indirect_ratio=0.18 branch_return_ratio=0.06
"""
_THIRD_NEOVERSE = f"""{_ARM_9} {_STALL_DETAIL}
load_store_queue_stalled_cycles=2 integer_queue_stalled_cycles=1.25 vector_queue_stalled_cycles=1.5
"""
_CYCLE_ACCOUNTING = """
memory_stalled_cycles=13 commit_full=9 commit_3=5 commit_2=11 commit_1=15 commit_0=60
wait_load=30 wait_memory=13 wait_memory_integer=3 wait_memory_fp=10 wait_l2=7
wait_l2_integer=2 wait_l2_fp=5 wait_l1=6 wait_l1_integer=1.5 wait_l1_fp=4.5
wait_prefetch_port=4 wait_prefetch_port_integer=1 wait_prefetch_port_software=0.5
wait_prefetch_port_fp=2.5 wait_execution=12 wait_execution_fp=8.5
wait_execution_integer=3.5 wait_branch=2.5 wait_empty=8 wait_store_queue=4.5
wait_synchronisation=0.3 wait_fetch=3.2 commit_uop_only=1.7 commit_movprfx_only=0.7 wait_other=5.1
"""
_NOT_ARM = f"""{_ANY}
frontend_stalled_cycles=5 backend_stalled_cycles=35 cache_mpki=12 cache_miss_ratio=0.15
branch_mpki=2.8 branch_misprediction_ratio=0.02
"""
# Of 32 M slots, 48.75% are used; 1% of cycles see a misprediction; 90% of operations retire.
_V1 = f"""{_N1} {_SVE}
retiring=43.875 bad_speculation=8.875 frontend_bound=14.75 backend_bound=31.25
gflops=8 sve_flop_percentage=75 fp_ops_per_cycle=4 sve_fp_ops_per_cycle=3
"""
_V2 = _ARM_9 + "retiring=43.875 bad_speculation=8.875 frontend_bound=17.75 backend_bound=28.25 "
_V2 += "backend_stalled_slots=31.25 "
_V3 = _THIRD_NEOVERSE + "retiring=53.1 bad_speculation=8.4 frontend_bound=12.5 backend_bound=25 "
_V3 += "atomics_pkc=6.5 "
_EARLY_N2 = _ARM_9 + "retiring=34.2 bad_speculation=7.8 frontend_bound=9 backend_bound=47"
_EARLY_N2 += " backend_stalled_slots=50"
# Of 0.6 M requests to memory, 0.1 M are retries, which leaves 32 MB.
_GRAVITON3 = _V1 + "mem_gbs=12.8 arithmetic_intensity=0.5"

# By CPU and MIDR.
EXPECTED = {
    ("generic", None): _NOT_ARM,
    ("generic", "0x510f8000"): _ARM_8_2 + _FLOPS + "memory_stalled_cycles=24",
    ("zen4", None): _NOT_ARM + "mem_gbs=16 mem_read_gbs=12.8 mem_write_gbs=3.2",
    ("cortex-a76", None): _A76,
    ("cortex-a78", None): _A76 + "memory_stalled_cycles=24",
    ("neoverse-n1", None): _N1,
    ("graviton2", None): _N1 + "mem_gbs=12.8",
    ("neoverse-v1", None): _V1,
    ("graviton3", None): _GRAVITON3,
    ("graviton3e", None): _GRAVITON3,
    ("neoverse-v2", None): _V2,
    # 64 x (0.35 - 0.05) - 32 x 0.1 = 16 MB
    ("graviton4", None): _V2 + "mem_gbs=6.4 arithmetic_intensity=0.625",
    ("grace", None): _V2 + "mem_gbs=8 mem_read_gbs=6.4 mem_write_gbs=1.6 arithmetic_intensity=0.5",
    # Of 20 M slots, 18% are used, or 38% once the erratum's 4 M stalls are taken off.
    ("neoverse-n2", "0x410fd493"): f"""{_ARM_9}
        retiring=16.2 bad_speculation=5.8 frontend_bound=29 backend_bound=47
        backend_stalled_slots=50""",
    ("neoverse-n2", "0x410fd492"): _EARLY_N2,
    ("neoverse-n2", "0x6d0fd490"): _EARLY_N2,
    # Flushes take 2.5% of cycles.
    ("neoverse-n3", None): f"""{_THIRD_NEOVERSE}
        retiring=16.2 bad_speculation=4.3 frontend_bound=27.5 backend_bound=50
        integer_dp_percentage=29.5 branch_percentage=13 atomics_pkc=7""",
    ("neoverse-v3", None): _V3,
    ("graviton5", None): _V3 + "mem_gbs=12.8 arithmetic_intensity=0.3125",
    ("cortex-a72", None): f"""{_ARM} {_TRAFFIC} {_PAPI} l1d_cache_miss_ratio=0.1
        invalidations_pkc=2 atomics_pkc=5 exclusive_failure_percentage=25
        branch_mpki=8 branch_misprediction_ratio=0.05 PAPI_TOT_IIS=8e6 PAPI_FP_INS=32e4
        PAPI_VEC_INS=48e4 PAPI_LD_INS=21e5 PAPI_SR_INS=99e4 PAPI_BR_INS=104e4 PAPI_L1_DCM=19e4
        PAPI_L1_DCR=13e5 PAPI_L1_DCW=6e5 PAPI_L1_DCA=19e5 PAPI_L2_DCM=125e3 PAPI_L2_DCH=375e3
        PAPI_L2_DCR=33e4 PAPI_L2_DCW=17e4 PAPI_L2_LDM=11e4 PAPI_L2_STM=14e3""",
    # Of 16 M slots, 9 M retire, 1 M are thrown away and 10 M stall, which is more than there are.
    ("ampereone", None): f"""{_WITH_TLBS} backend_stalled_cycles=50 memory_stalled_cycles=24
        retiring=56.25 bad_speculation=6.25 backend_bound=62.5 frontend_bound=-25
        exclusive_failure_percentage=25
        branch_direct_ratio=0.8 branch_return_ratio=0.06""",
    # Of 16 M slots, 5 M retire, 3 M are thrown away and 2 M are empty.
    ("kunpeng920", None): f"""{_ARM_8_2} memory_stalled_cycles=25 l2_stalled_cycles=10
        retiring=31.25 bad_speculation=18.75 frontend_bound=12.5 backend_bound=37.5
        branch_return_ratio=0.06""",
    # Of 32 M slots, 48.75% are used, and 90% of operations retire.
    ("vera", None): f"""{_ARM_8_2} {_SVE} {_PRECISIONS} {_STALL_DETAIL}
        retiring=43.875 bad_speculation=12.375 frontend_bound=12.5 backend_bound=31.25
        atomics_pkc=8""",
    # 16 M FLOP at 256 bits. Of 32 M lanes in pipe A and 20 M in pipe B, 24 M and 10 M are active.
    ("monaka", None): f"""{_WITH_TLBS} {_STALLS} {_CYCLE_ACCOUNTING} {_PRECISIONS}
        gflops=8 dp_gflops=4.25 sp_gflops=2.55 hp_gflops=1.2 sve_flop_percentage=75
        fp_ops_per_cycle=4 sve_fp_ops_per_cycle=3 nonsve_fp_ops_per_cycle=1
        sve_predicate_percentage=25 neon_all_percentage=9 sve_all_percentage=17 vector_percentage=26
        fla_busy_percentage=50 flb_busy_percentage=25 fla_active_lanes_percentage=75
        flb_active_lanes_percentage=50 active_lanes_percentage=65.3846153846
        active_gflops=5.23076923077 l1d_demand_mpki=18 invalidations_pkc=2.5 atomics_pkc=5""",
    # 28 M FLOP; 0.1 M corrected L2 misses; a million 256-byte lines are 128 GB/s.
    ("a64fx", None): f"""{_ARM} {_STALLS} {_PAPI} {_CYCLE_ACCOUNTING}
        l2_tlb_mpki=1.8 l2_tlb_miss_ratio=0.15 nonsve_fp_ops_per_cycle=1 sve_predicate_percentage=25
        gflops=14 dp_gflops=7.25 sp_gflops=4.55 hp_gflops=2.2
        sve_flop_percentage=85.7142857143 fp_ops_per_cycle=7 sve_fp_ops_per_cycle=6
        fla_busy_percentage=50 flb_busy_percentage=25 fla_active_lanes_percentage=75
        flb_active_lanes_percentage=62.5 mem_gbs=16 mem_read_gbs=12.8 mem_write_gbs=3.2
        arithmetic_intensity=0.875 cmg_read_gbs=64 cmg_write_gbs=32 l1d_refill_gbs=25.6
        l1d_writeback_gbs=8.96 l1d_demand_mpki=18 l2_cache_mpki=20 l2_cache_miss_ratio=0.2
        l2_demand_mpki=7 l2_prefetch_mpki=13 l1d_miss_latency=45 l1d_misses_in_flight=2.25
        l2_miss_latency=260 l2i_tlb_mpki=0.2 l2i_tlb_miss_ratio=0.2 branch_mpki=8
        branch_misprediction_ratio=0.05 sve_all_percentage=22 vector_percentage=26
        mix_fp=20 mix_fp_fma=15 mix_fp_reciprocal=1 mix_fp_basic=4 mix_fp_convert=0.5
        mix_fp_move=1.5 mix_vector_integer=2.5 mix_predicate=3.5 mix_load=25 mix_load_base=7
        mix_load_vector=18 mix_load_scalar_fp=2 mix_load_fill=3 mix_load_fill_predicate=0.4
        mix_load_fill_vector=2.6 mix_load_broadcast=0.6 mix_load_structure=0.8
        mix_load_gather=1.1 mix_load_first_fault=0.1 mix_load_contiguous=10.4 mix_store=12
        mix_store_base=4 mix_store_vector=8 mix_store_scalar_fp=0.9 mix_store_spill=1.3
        mix_store_spill_predicate=0.3 mix_store_spill_vector=1 mix_store_structure=0.7
        mix_store_scatter=1.4 mix_store_contiguous=3.7 mix_prefetch=4.5 mix_prefetch_gather=1.2
        mix_prefetch_contiguous=1.6 mix_prefetch_scalar=1.7 mix_zero_fill=1.7 mix_branch=10
        mix_crypto=0.2 mix_movprfx=1.8 mix_base=16.8 energy_j=0.088 core_energy_j=0.008
        l2_energy_j=0.016 memory_energy_j=0.064 PAPI_FP_OPS=28e6 PAPI_SP_OPS=91e5
        PAPI_DP_OPS=145e5 PAPI_FP_INS=16e5 PAPI_FMA_INS=12e5 PAPI_VEC_INS=13e5 PAPI_LD_INS=2e6
        PAPI_SR_INS=96e4 PAPI_LST_INS=295e4 PAPI_BR_INS=8e5 PAPI_BR_PRC=76e4 PAPI_L1_DCM=2e5
        PAPI_L1_TCM=215e3 PAPI_L1_ICH=985e3 PAPI_L2_DCA=5e5 PAPI_L2_TCA=5e5 PAPI_L2_DCM=1e5
        PAPI_L2_TCM=1e5 PAPI_L2_DCH=4e5 PAPI_L2_TCH=4e5 PAPI_PRF_DM=65e3 PAPI_TLB_DM=9e3
        PAPI_TLB_IM=1e3 PAPI_TLB_TL=1e4 PAPI_STL_ICY=3e6 PAPI_RES_STL=2e6 PAPI_MEM_SCY=52e4
        PAPI_STL_CCY=24e5 PAPI_FUL_CCY=36e4 PAPI_BRU_IDL=1e5 PAPI_FXU_IDL=14e4 PAPI_FPU_IDL=34e4
        PAPI_LSU_IDL=12e5 PAPI_HW_INT=31 PAPI_SYC_INS=128e3
        active_lanes_percentage=70.8333333333 active_gflops=9.91666666667 l1_busy_percentage=35
        l2_busy_percentage=15 memory_busy_percentage=6.25 exa_busy_percentage=12
        exb_busy_percentage=17 eaga_busy_percentage=28 eagb_busy_percentage=31
        l1d_demand_percentage=45 l1d_hardware_prefetch_percentage=40
        l1d_software_prefetch_percentage=15 l2_demand_percentage=35
        l2_hardware_prefetch_percentage=52 l2_software_prefetch_percentage=13 other_cmg_gbs=7.68
        power_w=44 core_power_w=4 l2_power_w=8 memory_power_w=32""",
}
