"""Whether the server's memory and file descriptors stay flat, over the life of its last process."""

from typing import NamedTuple

# The caches of recent users hold at most 20,000, and their tables grow once more as the oldest leave. After
# this many names little should grow. The launcher shrinks the largest tables that take longer to fill.
WARM_NAMES = 40_000
_FEWEST_JUDGED = 15_000
_MUST_JUDGE_S = 20 * 60  # A whole soak may not pass without it.
# A leak keeps at least one object each time, so this tells a leak on every fourth request from none.
_BLOCKS_A_NAME = 0.25
# Resident memory also shows what Python does not count. Its slack is for full tables, which are rebuilt now
# and then beside the old copy, and for the holes that this leaves.
_BYTES_A_NAME, _SLACK_BYTES = 64, 8 << 20
_SLACK_FILES = 16  # A leak of one for each engine's mishap or vanished caller would be hundreds.
_ROWS = 12


class Sample(NamedTuple):
    at_s: float
    names: int  # Of live requests that this process has served. Refused ones fill fewer caches.
    resident: int
    blocks: int
    files: int


def floor(samples):
    """The least of each. Work in progress and garbage come and go above it, and a leak lifts it."""
    return Sample(*map(min, zip(*samples, strict=True)))


def judge(samples, journal, seconds):
    """The last third of the samples with full caches, against the first third. Returns what it found."""
    warm = [sample for sample in samples if sample.names >= WARM_NAMES]
    if not warm or warm[-1].names - WARM_NAMES < _FEWEST_JUDGED:
        needed = WARM_NAMES + _FEWEST_JUDGED
        journal.expect(seconds < _MUST_JUDGE_S, "too little was served to judge growth. Is the machine busy?")
        return [f"Growth is NOT JUDGED: that takes {needed:,} names in one process, or about 15 minutes."]
    third = len(warm) // 3
    early, late = floor(warm[:third]), floor(warm[-third:])
    names = late.names - early.names
    lines = [f"Growth over {names:,} new names, from {early.at_s:.0f} s on, with the caches full:"]
    for what, grown, most in (
        ("Python objects", late.blocks - early.blocks, _BLOCKS_A_NAME * names),
        (
            "resident KiB",
            (late.resident - early.resident) >> 10,
            (_BYTES_A_NAME * names + _SLACK_BYTES) >> 10,
        ),
        ("file descriptors", late.files - early.files, _SLACK_FILES),
    ):
        journal.expect(grown <= most, f"{what} grew by {grown:,}")
        lines.append(f"  {what:<18}{grown:>+10,}   at most {most:+,.0f}")
    return lines


def table(samples):
    size = max(1, len(samples) // _ROWS)
    rows = (floor(samples[start : start + size]) for start in range(0, len(samples) - size + 1, size))
    return [
        "The last process, at its lowest in each stretch:",
        f"{'from s':>8}{'names':>10}{'resident MiB':>14}{'objects':>12}{'files':>11}",
        *(f"{r.at_s:8.0f}{r.names:10,}{r.resident / 2**20:14.1f}{r.blocks:12,}{r.files:11}" for r in rows),
    ]
