import io
import re
import sys
from html.parser import HTMLParser

import msgspec
import pytest

from yourturn.doctor.render.groups import group_alike
from yourturn.doctor.render.page import render_page
from yourturn.doctor.render.terminal import print_report
from yourturn.doctor.report import Advice, Blocked, Cause, DeviceReport, Finding, Holder, Report, Workload
from yourturn.doctor.snapshot import Gap
from yourturn.doctor.wording import CAUSES

ODD = "[red]:smile:[/] <img src=x>\"'&amp; {{ 7 * 7 }} \x1b]0;title\x07\x9b2J\u202e\ud800\r\nforged"


def workload(name, cause=Cause.TAINT, message="It waits.", **fields):
    fields = {"kind": "Pod", "namespace": "ml", "fix": "Mend it."} | fields
    return Workload(name=name, cause=cause, causes=[cause], message=message, **fields)


def card(name="T4", **fields):
    return DeviceReport(
        name=name, **{"memory_used_mib": None, "memory_total_mib": None, "utilization": None} | fields
    )


def report_saying(text, workloads=1):
    """With the text in every place that a cluster can reach."""
    waiting = [
        workload(
            text,
            message=text + "." * (number // 2),
            kind=text,
            namespace=text,
            fix=text,
            commands=[text],
            scheduler_says=text,
            blockers=[Blocked(cause=Cause.TAINT, message=text, nodes=[text], count=1)],
            holders=[Holder(kind=text, namespace=text, name=text, node=text)],
        )
        for number in range(workloads)
    ]
    words = dict.fromkeys(["kind", "title", "message", "settings", "estimate", "measure"], text)
    return Report(
        answer=text,
        workloads=waiting,
        devices=[card(text, node=text, index=text, holders=[text], findings=[Finding(text, text)])],
        advice=[Advice(caveats=[text], **words)],
        sources=[text],
        not_seen=[Gap(text, text)],
    )


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(render_page(report).encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def of_class(self, name):
        return [tag for tag, attributes in self.tags if attributes.get("class") == name]


@pytest.fixture
def shown(capsys, monkeypatch):
    def show(report, *, terminal=False):
        monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("COLUMNS", "60")
        print_report(report)
        return capsys.readouterr().out

    return show


@pytest.fixture(scope="module")
def crowded():
    common = [workload(f"job-{n}", message=f"It lacks {n} things.") for n in range(499)]
    cards = [card(node=f"node-{n // 8}", index=str(n % 8), activity=[9]) for n in range(7999)]
    return Report(
        answer="Many wait.",
        workloads=[*common, workload("rare", Cause.VOLUME)],
        devices=[*cards, card(node="last", findings=[Finding("fault", "It fell off the bus.")])],
    )


def test_every_cause_has_its_words():
    assert set(CAUSES) == set(Cause)


@pytest.mark.parametrize("workloads", [1, 4])
@pytest.mark.parametrize("terminal", [False, True])
def test_the_clusters_words_stay_text_in_a_terminal(shown, terminal, workloads):
    output = re.sub(r"\x1b\[[0-9;]*m", "", shown(report_saying(ODD, workloads), terminal=terminal))
    assert output.startswith("[red]:smile:[/] <img src=x>")
    assert all(line.isprintable() for line in output.split("\n"))
    assert "\nforged" not in output
    assert output.count("[red]:smile:[/]") == output.count("forged")


@pytest.mark.parametrize("workloads", [1, 4])
def test_the_clusters_words_stay_text_in_the_page(workloads):
    odd, plain = Page(report_saying(ODD, workloads)), Page(report_saying("plain; words", workloads))
    assert odd.tags == plain.tags
    for part in ("<img src=x>\"'&amp;", "{{ 7 * 7 }}"):
        assert odd.text.count(part) == plain.text.count("plain")
    assert all(line.isprintable() for line in odd.text.split("\n"))


def test_a_terminal_that_knows_only_ascii_gets_the_report(monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", output)
    print_report(report_saying("café"))
    assert output.buffer.getvalue().startswith(b"caf?")


def test_prose_is_wrapped_for_a_person_but_commands_are_not(shown):
    long = "word " * 30 + "end"
    report = Report(answer="Waits.", workloads=[workload("a", message=long, commands=[f"kubectl {long}"])])
    assert shown(report).count(long) == 2
    assert shown(report, terminal=True).count(long) == 1
    assert f"kubectl {long}" in shown(report, terminal=True)


def test_workloads_that_differ_only_in_name_are_told_once(shown):
    alike = [workload(name, message=f"ml/{name} needs a toleration.") for name in ("to", "b", "c")]
    workloads = [workload("d", message="ml/d needs two."), *alike]
    assert [len(group.members) for group in group_alike(workloads)] == [3, 1]
    output = shown(Report(answer="Four wait.", workloads=workloads))
    assert "ml/to and 2 like it" in output
    assert output.count("needs a toleration") == 1


def test_a_large_cluster_stays_short_and_shows_what_is_rare(shown, crowded):
    lines = shown(crowded).splitlines()
    assert lines[0] == "Many wait."
    assert len(lines) < 80
    for words in ("ml/rare", "492 more workloads", "fault", "7,984 more"):
        assert any(words in line for line in lines)


def test_no_cause_is_left_out_of_the_terminal(shown):
    output = shown(Report(answer="All wait.", workloads=[workload(cause.value, cause) for cause in Cause]))
    assert all(f"ml/{cause}" in output for cause in Cause)


def test_the_page_leaves_nothing_out(crowded):
    page = render_page(crowded)
    assert page.count('<div class="card">') == 8000
    assert page.count("<article>") == 500


def test_unknown_is_not_shown_as_zero(shown):
    report = Report(answer="One card.", devices=[card(node="n")])
    assert shown(report).count("unknown") == 3
    assert "0%" not in shown(report)
    assert len(Page(report).of_class("track unknown")) == 6


def test_one_sample_is_shown_as_such_and_left_out_of_the_mean(shown):
    output = shown(
        Report(
            answer="One card.",
            devices=[msgspec.structs.replace(card(node="n", samples=1, activity=[37]), utilization=37)],
        )
    )
    assert "37% in one sample" in output
    assert "activity 37%" not in output


def test_a_card_is_drawn_as_allocation_memory_and_activity():
    busy = card(allocated=True, memory_used_mib=4096, memory_total_mib=16384, memory_peak_mib=8192)
    busy.utilization, busy.samples, busy.activity = 50, 3, [100, None, 25, 25]
    drawn = [attributes for _, attributes in Page(Report(answer="", devices=[busy])).tags]
    assert {"style": "width:25.0%"} in drawn
    assert {"style": "left:50.0%"} in drawn
    assert {"d": "M0 100V0h1V100zM2 100V75h1V75h1V100z"} in drawn


def test_the_page_needs_no_network_and_no_script():
    tags = Page(report_saying("http://example.com/")).tags
    links = [attributes[key] for _, attributes in tags for key in ("href", "src") if key in attributes]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert "script" not in {tag for tag, _ in tags}
