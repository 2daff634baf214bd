"""Writes a synthetic sysfs tree and the first inputs for fuzz_events.c."""

import sys
from pathlib import Path

from sysfs_trees import PMUS, graviton_tree, write_tree, zen4_tree

SEEDS = [
    "CPU_CYCLES, inst_retired,,0x0E1,r11,IMP_CT_FLUSH,task-clock,none",
    "arm_cmn/hnf_mc_reqs,nodeid=8/,arm_cmn_0/watchpoint,wp_val=0xff/",
    "amd_df/event=0x2df,umask=0x7fe/,amd_umc/config=10/,core/event=8,long/",
]
CORE = {"type": 8, "format/event": "config:0-15", "format/long": "config1:0"}

folder = Path(sys.argv[1])
zen4_tree(folder)
graviton_tree(folder, 0x410FD4F1, 2)
write_tree(folder, {f"{PMUS}/core/{name}": text for name, text in CORE.items()})
for core in range(6):
    for number, seed in enumerate(SEEDS):
        (folder / f"corpus/seed-{core}-{number}").write_bytes(bytes([core]) + seed.encode())
