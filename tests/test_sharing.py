"""The settings for tiers, limits and schedules."""

from datetime import datetime

import pytest

from yourturn.config.reader import read_settings
from yourturn.core.rules import Boosts, Limits
from yourturn.types.errors import ConfigError


@pytest.fixture
def load(folder):
    def load(text):
        (folder / "a.yaml").write_text(text)
        return read_settings(folder / "a.yaml")

    return load


def test_naming_a_usual_tier_keeps_the_others_and_naming_a_new_one_replaces_them(load):
    assert list(load("tiers: {batch: {}, interactive: {max_wait: 5s}}").rules().tiers) == [
        "interactive",
        "standard",
        "batch",
    ]
    rules = load("tiers: {gold: {}, tin: {spare: true}}\ndefaults: {tier: tin}").rules()
    assert (list(rules.tiers), rules.defaults.max_tier, rules.tiers["tin"].spare) == (
        ["gold", "tin"],
        "tin",
        True,
    )


@pytest.mark.parametrize(
    ("user", "team", "tier", "max_tier"),
    [
        ("tier: interactive", "", "interactive", "interactive"),
        ("", "tier: interactive", "interactive", "interactive"),
        ("tier: batch", "", "batch", "standard"),
        ("tier: batch", "max_tier: interactive", "batch", "interactive"),
        ("tier: batch", "tier: interactive", "batch", "interactive"),
        ("tier: interactive", "max_tier: batch", "interactive", "interactive"),
        ("max_tier: batch", "tier: interactive", "batch", "batch"),
    ],
)
def test_the_nearer_setting_wins(load, user, team, tier, max_tier):
    rules = load(f"users: {{u: {{team: t, {user}}}}}\nteams: {{t: {{{team}}}}}").rules().user("u")
    assert (rules.tier, rules.max_tier) == (tier, max_tier)


def test_a_teams_amounts_are_its_own_and_the_defaults_are_each_users(load):
    rules = load(
        "users: {u: {team: t}, none: {boosts: 0}}\nteams: {t: {max_running: 9}}\n"
        "defaults: {max_running: 2, boosts: 3/30d}"
    ).rules()
    assert (rules.team("t"), rules.user("u").max_running) == (Limits(max_running=9), 2)
    assert (rules.user("u").boosts, rules.user("none").boosts.credits) == (Boosts(3, 30 * 86400), 0)


@pytest.mark.parametrize(
    ("when", "inside", "outside"),
    [
        (
            "days: mon-fri, hours: 09:00-18:00",
            ["2027-01-04T08:00Z", "2027-07-05T07:00Z"],
            ["2027-01-04T07:59Z", "2027-01-04T17:00Z", "2027-01-09T12:00Z"],
        ),
        (
            "days: [Friday], hours: 22:00-06:00",
            ["2027-01-08T21:00Z", "2027-01-09T04:59Z"],
            ["2027-01-08T04:00Z", "2027-01-09T21:30Z"],
        ),
        ("days: 'sat-mon, wed'", ["2027-01-03T12:00Z", "2027-01-06T12:00Z"], ["2027-01-04T23:30Z"]),
        ("dates: 2027-05-01..2027-05-31", ["2027-04-30T22:00Z", "2027-05-31T21:59Z"], ["2027-05-31T22:00Z"]),
        ("dates: 2027-05-01", ["2027-05-01T12:00Z"], ["2027-05-02T12:00Z"]),
    ],
)
def test_a_schedule_follows_its_zones_clock(load, when, inside, outside):
    settings = load(f"schedules: [{{name: s, timezone: Europe/Berlin, {when}}}]")
    held = [
        at for at in inside + outside if settings.active_schedules(datetime.fromisoformat(at).timestamp())
    ]
    assert held == inside


def test_schedules_change_only_what_they_name_and_the_last_wins(load):
    settings = load("""
tiers: {interactive: {reserve: 0.5, max_wait: 5s}}
users: {u: {team: t, max_running: 3}}
schedules:
  - {timezone: UTC, hours: 0-24, tiers: {interactive: {reserve: 0}}, teams: {t: {weight: 2}}}
  - {timezone: UTC, days: mon-sun, teams: {t: {weight: 9, tier: interactive}}, users: {u: {weight: 4}}}
""")
    rules = settings.rules(at=0)
    user, tier = rules.user("u"), rules.tiers["interactive"]
    assert (tier.reserve, tier.max_wait_s, rules.team("t").weight) == (0, 5, 9)
    assert (user.tier, user.weight, user.max_running, user.team) == ("interactive", 4, 3, "t")
    assert settings.rules().tiers["interactive"].reserve == 0.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "auth: keys\nusers:\n  u: {tier: bacth}",
            "line 3: users.u.tier: there is no tier 'bacth'. Did you mean 'batch'",
        ),
        ("defaults: {tier: interactive, max_tier: batch}", "tier interactive is above max_tier batch"),
        ("tiers: {gold: {}}", "set defaults.tier"),
        ("tiers: {interactive: {reserve: 0.7}, batch: {reserve: 0.7}}", "add up to 1.4"),
        ("defaults: {boosts: 3}", "write it like 3/30d"),
        ("defaults: {boosts: 3/month}", "not a duration"),
        ("defaults: {max_running: 0}", "1 or more"),
        ("requests: {lanes: {small: {up_to: 9000}}}", "must be more than small.up_to"),
        ("requests: {score: {kinds: {chat: 1}}}", "kinds: stream, reply, embedding"),
        ("schedules: [{days: mon}]", "timezone is missing"),
        ("schedules: [{timezone: berlin, days: mon}]", "did you mean Europe/Berlin"),
        ("schedules: [{timezone: UTC}]", "needs days, hours or dates"),
        ("schedules: [{timezone: UTC, days: someday}]", "not a day"),
        ("schedules: [{timezone: UTC, hours: 9-25}]", "like 09:00-18:00"),
        ("schedules: [{timezone: UTC, dates: 2027-02-30}]", "like 2027-05-01"),
        (
            "schedules: [{timezone: UTC, days: mon, name: x, tiers: {gold: {}}}]",
            "schedule 'x': tiers: there is no",
        ),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with pytest.raises(ConfigError) as error:
        load(text)
    assert cause in str(error.value)
