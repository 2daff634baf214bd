"""Synthetic sysfs trees, laid out as Linux's drivers define them, for PERF_SYSFS.

PMU types from 1000 up are counted by programs/stand_in.c.
"""

import os
import re

PMUS = "bus/event_source/devices"


def write_tree(folder, files):
    for name, text in files.items():
        path = folder / "sys" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return folder / "sys"


def pmu(name, type, cpumask, formats, events=()):
    files = {"type": type, "cpumask": cpumask}
    files |= {f"format/{term}": bits for term, bits in formats.items()}
    files |= {f"events/{event}": text for event, text in dict(events).items()}
    return {f"{PMUS}/{name}/{file}": text for file, text in files.items()}


def arm_tree(folder, midr, files=()):
    midrs = {
        f"devices/system/cpu/cpu{cpu}/regs/identification/midr_el1": f"{midr:#018x}"
        for cpu in os.sched_getaffinity(0)
    }
    core = {f"{PMUS}/armv8_pmuv3_0/type": 1000, f"{PMUS}/armv8_pmuv3_0/cpus": "0-4095"}
    return write_tree(folder, {**midrs, **core, **dict(files)})


def zen4_tree(folder, umc=True):
    """Two sockets of 96 cores. Each channel is a PMU; the data fabric is one with two CPUs."""
    files = {"devices/system/cpu/modalias": "cpu:type:x86,ven0002fam0019mod0011:feature:,0000"}
    formats = {"event": "config:0-7,32-37", "umask": "config:8-15,24-27"}
    files |= pmu("amd_df", 1100, "0,96", formats)
    for n in range(24 if umc else 0):
        formats = {"event": "config:0-7", "rdwrmask": "config:8-9"}
        files |= pmu(f"amd_umc_{n}", 1200 + n, 96 * (n // 12), formats)
    return write_tree(folder, files)


def grace_tree(folder):
    events = {"cmem_rd_data": "event=0x1a5", "cmem_wr_total_bytes": "event=0x1db"}
    files = {}
    for n in range(2):
        files |= pmu(f"nvidia_scf_pmu_{n}", 1100 + n, 72 * n, {"event": "config:0-32"}, events)
    return arm_tree(folder, 0x410FD4F0, files)


def graviton_tree(folder, midr, meshes):
    formats = {
        "type": "config:0-15",
        "eventid": "config:16-26",
        "nodeid": "config:32-47",
        "wp_val": "config1:0-63",
    }
    events = {"hnf_mc_reqs": "type=0x5,eventid=0xd", "watchpoint": "type=0x7770,wp_val=?"}
    files = {"class/dmi/id/sys_vendor": "Amazon EC2"}
    for n in range(meshes):
        files |= pmu(f"arm_cmn_{n}", 1100 + n, 96 * n, formats, events)
    return arm_tree(folder, midr, files)


def opened(run):
    """The calls that stand_in.c printed."""
    return [
        {key: int(value, 0) for key, value in re.findall(r"(\w+)=(\S+)", line)}
        for line in run.stdout.splitlines()
        if line.startswith("open ")
    ]
