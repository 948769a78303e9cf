"""The learned window on simulated engines.

usage: python -m benchmarks.window TRACES_DIR

The folder holds azure2023_conv.csv and azure2023_code.csv (Patel et al., ISCA 2024; CC BY 4.0) and
vtc_arena.csv (Sheng et al., OSDI 2024). Only their lengths are used.
"""

import csv
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.scenarios import (
    FAST,
    Lengths,
    Result,
    compare,
    enough,
    flood,
    lagging_gauge,
    light_users,
    live_gauge,
)
from yourturn.simulate.engine import PRESETS
from yourturn.simulate.replay import Call

SECONDS = 90
SMALL = replace(PRESETS["small-4"], pool_tokens=65_536)


def read_lengths(path: Path, tokens_in: str, tokens_out: str) -> Lengths:
    with path.open(newline="") as file:
        return [(int(row[tokens_in]), max(1, int(row[tokens_out]))) for row in csv.DictReader(file)]


def fast_scenarios(traces: dict[str, Lengths]) -> Iterator[tuple[str, list[Call], float]]:
    light = light_users(20, 85)
    for name, lengths in traces.items():
        yield name, flood(lengths, enough(lengths, SECONDS)) + light, 0
    chat, code, arena, tiny = traces.values()
    chat_flood = flood(chat, enough(chat, SECONDS))
    bypass = [Call(i / 4, "bypass", *pair, direct=True) for i, pair in enumerate(chat[-4 * SECONDS :])]
    yield "conversation, 4 a second bypassing", chat_flood + bypass + light, 0
    yield "conversation, after a 15 s model load", chat_flood + light, 15
    for name, first, then in (
        ("code, then Arena", code, arena),
        ("Arena, then code", arena, code),
        ("60 in, 1 out, then conversation", tiny, chat),
    ):
        yield name, flood(first, enough(first, 25)) + flood(then, enough(then, SECONDS)) + light, 0


def cell(result: Result) -> str:
    return f"{result.throughput:.1%}, {result.light_p95_s:.2f} s"


def main(folder: Path) -> None:
    traces = {
        "Azure conversation": read_lengths(folder / "azure2023_conv.csv", "ContextTokens", "GeneratedTokens"),
        "Azure code": read_lengths(folder / "azure2023_code.csv", "ContextTokens", "GeneratedTokens"),
        "Arena": read_lengths(folder / "vtc_arena.csv", "input_tokens", "output_tokens"),
        "60 in, 1 out": [(60, 1)],
    }
    print("| streaming flood on fast-256 | gauge | no gauge | gauge refreshed every 1 s |\n|---|---|---|---|")
    for name, calls, load_s in fast_scenarios(traces):
        gauges = (live_gauge, None, lagging_gauge(1.0))
        print(
            f"| {name} |",
            " | ".join(cell(compare(calls, SECONDS, gauge=g, load_s=load_s)) for g in gauges),
            "|",
        )

    print("\n| non-streaming flood | small-4 | fast-256 | fast-256 with a gauge |\n|---|---|---|---|")
    for name, lengths in {"40 in, 32 out": [(40, 32)], **traces}.items():
        cells = []
        for spec, gauge in ((SMALL, None), (FAST, None), (FAST, live_gauge)):
            calls = flood(lengths, enough(lengths, 300, spec), streams=False) + light_users(
                20, 280, streams=False
            )
            cells.append(cell(compare(calls, 300, spec, gauge=gauge)))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
