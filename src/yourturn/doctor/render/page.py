"""The report as one HTML file, which needs no network and runs no script."""

import re
from itertools import groupby

import jinja2
from markupsafe import Markup

from yourturn.doctor.render import figures
from yourturn.doctor.render.groups import group_alike, leading, tally
from yourturn.doctor.report import Report
from yourturn.doctor.wording import full_name, sentence
from yourturn.types.names import printable
from yourturn.types.units import counted

# The rest are on the page too, folded away.
_OPEN_GROUPS = 12
_OPEN_CARDS = 32


def render_page(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        figures=figures, counted=counted, full_name=full_name, sentence=sentence, bar=_bar, area=_area
    )
    groups, more_groups = leading(group_alike(report.workloads), _OPEN_GROUPS)
    cards = figures.in_order(report.devices, _OPEN_CARDS)
    headline, *lead = re.split(r"(?<=[.:;]) ", report.answer, maxsplit=1)
    return templates.get_template("page.html").render(
        report=report,
        headline=headline,
        lead="".join(lead),
        causes=tally(report.workloads),
        groups=groups,
        more_groups=more_groups,
        cards=cards[:_OPEN_CARDS],
        more_cards=cards[_OPEN_CARDS:],
    )


def _as_text(value: object) -> object:
    """Escaping leaves alone the characters that reverse or hide text, and those that UTF-8 cannot hold."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.split("\n")))
    return value


def _bar(part: float, whole: float) -> str:
    return f"{min(max(100 * part / whole, 0), 100):.1f}%"


def _area(activity: list[float | None]) -> str:
    """An SVG path of steps, one unit wide each and 100 high. An unknown sample leaves a hole in the floor."""
    path = []
    for known, run in groupby(enumerate(activity), key=lambda step: step[1] is not None):
        if known:
            steps = list(run)
            tops = "".join(f"V{100 - min(max(value or 0, 4), 100):.0f}h1" for _, value in steps)
            path.append(f"M{steps[0][0]} 100{tops}V100z")
    return "".join(path)
