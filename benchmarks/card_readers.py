"""Checks the doctor's card readers on public samples, then times them on 8,000 made-up cards.

python -m benchmarks.card_readers DATA, where DATA has nvidia-smi/xml (Telegraf's) and dcgm (NVIDIA's).
"""

import sys
import time
from pathlib import Path

from yourturn.doctor.devices import device_reports, starved_workloads
from yourturn.doctor.snapshot import Snapshot
from yourturn.doctor.sources.dcgm import read_metrics
from yourturn.doctor.sources.smi import read_smi

# Total, reserved and used MiB, and activity, as each file's text has them.
EXPECTED = {
    "a100-sxm4-v12.xml": [(81920, 869, 50, None), *[(19968, 0, 12, None)] * 4],
    "a10g.xml": [(23028, 435, 22, 0)],
    "gtx-1660-ti.xml": [(5912, None, 0, 0)],
    "quadro-p2000-v12.xml": [(5120, 66, 1, 0)],
    "rtx-3060-v12.xml": [(12288, 368, 116, 0)],
    "rtx-3080-v12.xml": [(10240, 173, 1128, 0)],
    "rtx-3090-v12.xml": [(24576, 316, 1, 0)],
    "rtx-4000-sff-ada-v13.xml": [(20475, 460, 3534, 0)],
    "tesla-t4.xml": [(15360, 388, 1032, 0)],
    "nvidia-docs-examples.prom": [
        (None, None, None, None),
        (40535, None, 4845, 99.56),
        (None, None, None, 99.57),
    ],
}
METRICS = ["GPU_UTIL", "FB_USED", "FB_FREE", "FB_RESERVED", "XID_ERRORS", *(f"OTHER_{n}" for n in range(20))]


def check(path):
    cards = (read_smi if path.suffix == ".xml" else read_metrics)(path.read_text())
    found = [
        (card.memory_total_mib, card.memory_reserved_mib, sample.memory_used_mib, sample.utilization)
        for card in cards
        for sample in card.samples
    ]
    right = found == EXPECTED.get(path.name) and not any(card.fault for card in cards)
    print(f"{path.name}: {'right' if right else f'WRONG {found}'}")
    return right


def time_a_scrape(count=8000):
    text = "".join(
        f'DCGM_FI_DEV_{metric}{{gpu="{n % 8}",UUID="GPU-{n:036}",device="nvidia{n % 8}",modelName="H100",'
        f'Hostname="node-{n // 8}",container="main",namespace="team",pod="pod-{n}"}} {n % 100}\n'
        for metric in METRICS
        for n in range(count)
    )
    start = time.process_time()
    snapshot = Snapshot(cards=read_metrics(text))
    read = time.process_time()
    device_reports(snapshot), starved_workloads(snapshot)
    print(
        f"{len(snapshot.cards):,} cards, {len(text) >> 20} MiB: read in {read - start:.2f} CPU s, "
        f"judged in {time.process_time() - read:.2f}"
    )


if __name__ == "__main__":
    data = Path(sys.argv[1])
    results = [
        check(path) for path in sorted([*data.glob("nvidia-smi/xml/*.xml"), *data.glob("dcgm/*.prom")])
    ]
    time_a_scrape()
    sys.exit(not (results and all(results)))
