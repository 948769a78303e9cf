"""What `simulate` shows: its progress, the policies side by side, and the page."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from yourturn.cli.render import plain, print_table
from yourturn.simulate.measure.results import Comparison, Curves
from yourturn.simulate.report import tables
from yourturn.simulate.report.page import render_page
from yourturn.simulate.workload import Watcher
from yourturn.types.errors import ConfigError

_USERS_SHOWN = 10


@contextmanager
def progress() -> Iterator[Callable[[str], Watcher | None]]:
    """Gives a function that begins a stage."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1)

        def begin(label: str) -> Watcher:
            bar.reset(task, description=label)
            return lambda done: bar.update(task, completed=done)

        yield begin


def print_comparison(comparison: Comparison) -> None:
    policies = [result.policy.upper() for result in comparison.results]
    print(plain(f"{comparison.trace.name}: {tables.headline(comparison)}."), end="\n\n")
    print_table(["(simulated)", *policies], tables.figures(comparison))
    if comparison.trace.users > 1:
        print()
        headers = ["BUSIEST USERS", "REQUESTS", *(f"{policy} P95" for policy in policies)]
        print_table(headers, tables.users(comparison, _USERS_SHOWN))
    print()
    for remark in tables.remarks(comparison):
        print(plain(remark))


def write_page(path: Path, comparison: Comparison, curves: Sequence[Curves]) -> None:
    try:
        path.write_text(render_page(comparison, curves), encoding="utf-8", errors="replace")
    except OSError as error:
        raise ConfigError(f"--html: cannot write {path}: {error.strerror}.") from None
    print(f"Wrote the report to {plain(path)}.", file=sys.stderr)
