"""The report as one HTML file, which needs no network."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import msgspec

from yourturn.simulate.report.tables import Report, Row, Table

_TABLED_USERS = 30
_CHARTED_USERS = 30


def render_page(report: Report) -> str:
    here = files(__package__)
    return Template(here.joinpath("page.html").read_text("utf-8")).substitute(
        {name: escape(text) for name, text in report.captions._asdict().items()},
        name=escape(report.name),
        headline=escape(report.headline),
        figures=_table(["", *(run.label for run in report.runs)], report.figures),
        remarks="".join(f"<li>{escape(remark)}</li>" for remark in report.remarks),
        sizes=_section(report.sizes) if report.sizes else "",
        users=_section(report.users._replace(rows=report.users.rows[:_TABLED_USERS])),
        style=here.joinpath("page.css").read_text("utf-8"),
        data=_chart_data(report),
        plotly=files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
        charts=here.joinpath("charts.js").read_text("utf-8"),
    )


def _section(table: Table) -> str:
    body = _table(["", *table.headers], table.rows)
    return f'<section><h2>{escape(table.title)}</h2><div class="scroll">{body}</div></section>'


def _table(headers: Sequence[str], rows: Iterable[Row]) -> str:
    head = "".join(f'<th scope="col">{escape(header)}</th>' for header in headers)
    body = "".join(
        f'<tr><th scope="row">{escape(label)}</th>{"".join(f"<td>{escape(c)}</td>" for c in cells)}</tr>'
        for label, *cells in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _chart_data(report: Report) -> str:
    """With no `<` in it, no name can end the script element that holds it."""
    first = report.runs[0]
    listed = len(first.users)
    # Where they do not all fit, take users from the whole range of activity: the light ones matter most.
    ranks = sorted(
        {round((listed - 1) * (i / (_CHARTED_USERS - 1))) for i in range(_CHARTED_USERS)}
        | set(range(min(5, listed)))
    )
    data = {
        "runs": [run._asdict() | {"users": [run.users[rank] for rank in ranks]} for run in report.runs],
        "busiest": [user.user for user in first.users[: len(first.curves.service) - 1]],
        "users": report.user_count,
        "shortestWaitS": report.shortest_wait_s,
    }
    return json.dumps(msgspec.to_builtins(data)).replace("<", "\\u003c")
