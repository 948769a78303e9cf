"""The report in a terminal: the answer first, and short however large the cluster."""

from yourturn.doctor.render import figures
from yourturn.doctor.render.groups import Group, group_alike, leading, tally
from yourturn.doctor.render.screen import Screen
from yourturn.doctor.report import Advice, DeviceReport, Report, Workload
from yourturn.doctor.wording import full_name, sentence
from yourturn.types.units import counted

_GROUPS = 8
_CARDS = 16
_ADVICE = 4
_SETTINGS_LINES = 24
_LINES = 3  # Of any list within an entry.
_LINES_ALONE = 12  # The same, when there is only one entry.
_EVERYTHING = "--html FILE and --json have them all"


def print_report(report: Report) -> None:
    screen = Screen()
    screen.say(report.answer, style="bold")
    if report.sources:
        screen.say("Read from " + "; ".join(_first(report.sources, _LINES_ALONE)) + ".", style="dim")
    _workloads(screen, report.workloads)
    _cards(screen, report.devices)
    _advice(screen, report.advice)
    if report.not_seen:
        screen.heading("Not seen")
        for line in _first(
            [f"{sentence(gap.what)} {gap.remedy}".strip() for gap in report.not_seen], _LINES_ALONE
        ):
            screen.field("-", line, width=2)


def _workloads(screen: Screen, workloads: list[Workload]) -> None:
    groups = group_alike(workloads)
    shown, rest = leading(groups, _GROUPS)
    if len(groups) > _GROUPS:
        screen.heading("Causes")
        screen.table(["WORKLOADS", "CAUSE"], [[f"{count:,}", title] for title, count in tally(workloads)])
    for group in shown:
        _group(screen, group, alone=len(groups) == 1)
    if len(groups) > 1:
        left = sum(len(group.members) for group in rest)
        more = f"{counted(left, 'more workload')}: {_EVERYTHING}. " if rest else ""
        screen.gap()
        screen.say(
            f"{more}`yourturn doctor NAME` gives one workload's evidence, and the commands of its fix.",
            style="dim",
        )


def _group(screen: Screen, group: Group, *, alone: bool) -> None:
    workload, most = group.first, _LINES_ALONE if alone else _LINES
    screen.heading(group.title, f"{group.name} {group.others}".rstrip(), style="bold yellow")
    if group.facts:
        screen.say(", ".join(group.facts), indent=2, style="dim")
    screen.say(workload.message, indent=2)
    if alone:
        screen.fields(
            "Blocked", _first([figures.show_blocker(blocked) for blocked in workload.blockers], most)
        )
        screen.fields("Held by", _first([figures.show_holder(holder) for holder in workload.holders], most))
        screen.fields("Event", [workload.scheduler_says] if workload.scheduler_says else [])
    if others := [full_name(member) for member in group.members[1:]]:
        screen.field("Alike", ", ".join(_first(others, most)))
    if workload.fix:
        screen.field("Fix", workload.fix, style="green")
    if alone:
        screen.verbatim(workload.commands)


def _cards(screen: Screen, devices: list[DeviceReport]) -> None:
    if not devices:
        return
    known = [share for share in figures.shares(devices) if share.percent is not None]
    screen.heading(
        counted(len(devices), "card"), ", ".join(f"{s.title.lower()} {s.percent:.0f}%" for s in known)
    )
    telling = devices if len(devices) <= _CARDS else [d for d in devices if d.findings or d.activity]
    shown = figures.in_order(telling, _CARDS)[:_CARDS] or devices[:_LINES]
    screen.table(
        ["CARD", "MODEL", "ALLOCATED", "MEMORY", "ACTIVITY", "FINDINGS"],
        [
            [
                figures.show_place(device),
                device.name.removeprefix("NVIDIA "),
                figures.show_allocation(device),
                figures.show_memory(device),
                figures.show_activity(device),
                ", ".join(finding.code.replace("_", " ") for finding in device.findings),
            ]
            for device in shown
        ],
    )
    if left := len(devices) - len(shown):
        screen.say(f"and {left:,} more: {_EVERYTHING}.", indent=2, style="dim")


def _advice(screen: Screen, advice: list[Advice]) -> None:
    said: set[str] = set()
    in_full = next(
        (item for item in advice if item.settings and item.settings.count("\n") < _SETTINGS_LINES), None
    )
    for item in advice[:_ADVICE]:
        screen.heading("Advice", item.title, style="bold cyan")
        screen.say(item.message, indent=2)
        screen.fields("Cost", [item.estimate] if item.estimate else [])
        screen.fields("Mind", _first(item.caveats, _LINES_ALONE))
        if item.measure and item.measure not in said:
            screen.field("Measure", item.measure)
            said.add(item.measure)
        if item.settings and item is not in_full:
            screen.field("Apply", "The settings are in --html FILE and --json.")
        elif item.settings:
            screen.field("Apply", "")
            screen.verbatim(item.settings.rstrip("\n").split("\n"))
    if left := advice[_ADVICE:]:
        screen.gap()
        screen.say(f"{counted(len(left), 'more piece')} of advice: {_EVERYTHING}.", style="dim")


def _first(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most:,} more"]
