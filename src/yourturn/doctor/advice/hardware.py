"""Which cards have MPS and MIG, and what a MIG instance really holds."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    """`per_card` of them fill a card, as the GPU Operator's layout `all-NAME` does."""

    name: str
    per_card: int
    compute: float  # Its part of the card's.
    usable_mib: int
    listed: bool  # Whether nvidia-smi was seen to list that size. If not, it is a cautious guess.


# The least that any listed profile holds of its name: an H200's 1g.18gb has 16 GiB.
_LEAST_OF_NAME = 16 / 18

# A model, its compute slices, its memory in GiB, and profiles as `name*count=usable MiB`.
_MIG = (
    ("A30", 4, 24, "1g.6gb*4=5952 2g.12gb*2=11968"),
    ("A100|A800", 7, 40, "1g.5gb*7=4864 1g.10gb*4 2g.10gb*3=9856 3g.20gb*2=19968"),
    ("A100|A800|H100|H800", 7, 80, "1g.10gb*7=9728 1g.20gb*4=19968 2g.20gb*3=19968 3g.40gb*2=40192"),
    ("H100|H800", 7, 94, "1g.12gb*7=11008 1g.24gb*4 2g.24gb*3 3g.47gb*2"),
    ("H100|GH200", 7, 96, "1g.12gb*7 1g.24gb*4 2g.24gb*3 3g.48gb*2"),
    ("H200", 7, 141, "1g.18gb*7=16384 1g.35gb*4 2g.35gb*3=33280 3g.71gb*2=71424"),
    ("B200", 7, 180, "1g.23gb*7 1g.45gb*4 2g.45gb*3 3g.90gb*2"),
    ("GB200", 7, 186, "1g.23gb*7 1g.47gb*4 2g.47gb*3 3g.93gb*2"),
    ("RTX PRO 6000", 4, 96, "1g.24gb*4 2g.48gb*2"),
)
_VOLTA_OR_LATER = r"V100S?|T4G?|[AHL]\d{1,3}[GS]?|G?[BH]\d{2,3}|RTX|GTX 16\d\d|TITAN V"
_VIRTUAL = r"GRID|VGPU|MIG|\w+ \d+[ABCQ]$"


def mig_profiles(model: str, total_mib: int) -> list[Profile]:
    """Those that split the card, most instances first. None for a card that is not known to have MIG."""
    rows = [
        (abs(gib * 1024 - total_mib) / total_mib, slices, profiles)
        for models, slices, gib, profiles in _MIG
        if _is(model, models) and not _is(model, _VIRTUAL)
    ]
    if not rows or min(rows)[0] > 0.03:
        return []
    _, slices, profiles = min(rows)
    return [_profile(text, slices) for text in profiles.split()]


def has_mps(model: str) -> bool:
    """Older cards have an MPS too, but without the limits for each client that the device plugin sets."""
    return _is(model, _VOLTA_OR_LATER) and not _is(model, _VIRTUAL)


def _is(model: str, pattern: str) -> bool:
    return re.search(rf"\b(?:{pattern})\b", re.sub(r"[-_\s]+", " ", model.upper())) is not None


def _profile(text: str, slices: int) -> Profile:
    layout, _, listed = text.partition("=")
    name, count = layout.split("*")
    compute, gib = map(int, re.findall(r"\d+", name))
    usable_mib = int(listed) if listed else int(gib * 1024 * _LEAST_OF_NAME)
    return Profile(name, int(count), compute / slices, usable_mib, bool(listed))
