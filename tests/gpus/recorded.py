"""Cards with the figures that nvidia-smi shows in the public samples of Telegraf and nvidia_gpu_exporter."""

from tests.gpus.driver import App, Gpu

NOBODY = 5_000_000  # Above any pid that Linux gives.


def rtx_3090(**changes):
    return Gpu(**{"name": "NVIDIA GeForce RTX 3090", "total": 24576, "reserved": 316, "used": 1} | changes)


def desktop():
    apps = [App(NOBODY + n, mib, "G") for n, mib in enumerate([550, 18, 79, 541, 159])]
    return Gpu("NVIDIA GeForce RTX 3080", 10240, 173, used=1128, apps=apps)


def busy_t4():
    return Gpu("Tesla T4", 15360, 388, used=1032, apps=[App(NOBODY, 22, "G"), App(NOBODY + 1, 1005)])


def old_driver():
    return Gpu("Graphics Device", 5912)


def idle_l40s():
    return Gpu("NVIDIA L40S", 46068, 609, utilization=100)


def divided_h200():
    """Its first two instances share one GPU instance, and the second is busy."""
    apps = [App(NOBODY + n, mib, compute_instance=1) for n, mib in enumerate([2194, 1170, 13526])]
    instances = [
        Gpu(
            f"NVIDIA H200 MIG {profile}",
            total,
            0,
            used,
            None,
            apps * (gi == 2),
            gpu_instance=gi,
            compute_instance=ci,
        )
        for profile, gi, ci, total, used in [
            ("1c.3g.71gb", 2, 0, 71424, 16925),
            ("2c.3g.71gb", 2, 1, 71424, 16925),
            ("2g.35gb", 3, 0, 33280, 17),
            ("1g.18gb", 9, 0, 16384, 9),
            ("1g.18gb", 10, 0, 16384, 9),
        ]
    ]
    return Gpu("NVIDIA H200", 143771, used=16959, utilization=None, instances=instances)


def gb10():
    """There is no sample of one. This follows its owners' reports: no memory figures but each process's."""
    return Gpu("NVIDIA GB10", None)
