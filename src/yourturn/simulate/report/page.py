"""The report as one HTML file, which needs no network."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import msgspec

from yourturn.simulate.report.pool import PoolReport
from yourturn.simulate.report.tables import Report, Row, Table

_TABLED_USERS = 30
_CHARTED_USERS = 30


def render_page(report: Report | PoolReport) -> str:
    if isinstance(report, PoolReport):
        kind, model, labels, sections = "pool", "hardware", list(report.curves), _read("pool.html")
        remarks, data = [report.verdict, *report.remarks], _pool_data(report)
    else:
        kind, model, labels = "policies", report.captions.model, [run.label for run in report.runs]
        remarks, data, sections = report.remarks, _chart_data(report), _sections(report)
    return Template(_read("page.html")).substitute(
        name=escape(report.name),
        headline=escape(report.headline),
        model=escape(model),
        figures=_table(["", *labels], report.figures),
        remarks="".join(f"<li>{escape(remark)}</li>" for remark in remarks),
        sections=sections,
        style=_read("page.css"),
        # With no `<` in it, no name can end the script element that holds it.
        data=json.dumps(msgspec.to_builtins(data)).replace("<", "\\u003c"),
        plotly=files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
        charts=_read("plot.js") + _read(f"{kind}.js"),
    )


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _sections(report: Report) -> str:
    return Template(_read("policies.html")).substitute(
        {name: escape(text) for name, text in report.captions._asdict().items()},
        sizes=_section(report.sizes) if report.sizes else "",
        users=_section(report.users._replace(rows=report.users.rows[:_TABLED_USERS])),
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


def _pool_data(report: PoolReport) -> object:
    runs = enumerate(report.curves.items())
    return {
        "runs": [{"label": label, "is_baseline": not at, "curves": curves} for at, (label, curves) in runs]
    }


def _chart_data(report: Report) -> object:
    first = report.runs[0]
    listed = len(first.users)
    # Where they do not all fit, take users from the whole range of activity: the light ones matter most.
    ranks = sorted(
        {round((listed - 1) * (i / (_CHARTED_USERS - 1))) for i in range(_CHARTED_USERS)}
        | set(range(min(5, listed)))
    )
    return {
        "runs": [run._asdict() | {"users": [run.users[rank] for rank in ranks]} for run in report.runs],
        "busiest": [user.user for user in first.users[: len(first.curves.service) - 1]],
        "users": report.user_count,
        "shortestWaitS": report.shortest_wait_s,
    }
