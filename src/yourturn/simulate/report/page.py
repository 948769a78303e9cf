"""The report as one HTML file, which needs no network."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import msgspec

from yourturn.simulate.measure.results import Comparison, Curves
from yourturn.simulate.report import tables

_TABLED_USERS = 30
_CHARTED_USERS = 30


def render_page(comparison: Comparison, curves: Sequence[Curves]) -> str:
    here = files(__package__)
    policies = [result.policy for result in comparison.results]
    return Template(here.joinpath("page.html").read_text("utf-8")).substitute(
        name=escape(comparison.trace.name),
        headline=escape(tables.headline(comparison)),
        figures=_table(["", *policies], tables.figures(comparison)),
        remarks="".join(f"<li>{escape(remark)}</li>" for remark in tables.remarks(comparison)),
        users=_table(
            ["user", "requests", *(f"{policy}, p95" for policy in policies)],
            tables.users(comparison, _TABLED_USERS),
        ),
        style=here.joinpath("page.css").read_text("utf-8"),
        data=_chart_data(comparison, curves),
        plotly=files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
        charts=here.joinpath("charts.js").read_text("utf-8"),
    )


def _table(headers: Sequence[str], rows: Iterable[tables.Row]) -> str:
    head = "".join(f'<th scope="col">{escape(header)}</th>' for header in headers)
    body = "".join(
        f'<tr><th scope="row">{escape(label)}</th>{"".join(f"<td>{escape(c)}</td>" for c in cells)}</tr>'
        for label, *cells in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _chart_data(comparison: Comparison, curves: Sequence[Curves]) -> str:
    """With no `<` in it, no name can end the script element that holds it."""
    listed = len(comparison.results[0].users)
    # Where they do not all fit, take users from the whole range of activity: the light ones matter most.
    ranks = sorted(
        {round((listed - 1) * (i / (_CHARTED_USERS - 1))) for i in range(_CHARTED_USERS)}
        | set(range(min(5, listed)))
    )
    runs = [
        {"policy": result.policy, "users": [result.users[rank] for rank in ranks], "curves": its_curves}
        for result, its_curves in zip(comparison.results, curves, strict=True)
    ]
    busiest = [user.user for user in comparison.results[0].users[: len(curves[0].service) - 1]]
    data = {"runs": runs, "busiest": busiest, "users": comparison.trace.users}
    return json.dumps(msgspec.to_builtins(data)).replace("<", "\\u003c")
