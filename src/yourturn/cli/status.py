"""`yourturn status`."""

from yourturn.cli.options import Json, StateFolder
from yourturn.cli.render import plain, print_json, print_table
from yourturn.client import Client

_USERS_SHOWN = 20


def status(as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Show the line, the backends and who is using them."""
    with Client(state_dir=state_dir) as client:
        now = client.status()
    if as_json:
        print_json(now)
        return
    coverage = (
        "" if now.eta_coverage is None else f" Forecasts held for {now.eta_coverage:.0%} of recent waits."
    )
    print(f"{now.waiting} waiting, {now.running} running. Policy {now.policy}, auth {now.auth}.{coverage}")
    busy = [tier for tier in now.tiers if tier.waiting or tier.running]
    if len(busy) > 1:
        print(
            "; ".join(f"{tier.tier}: {tier.waiting} waiting, {tier.running} running" for tier in busy) + "."
        )
    if now.schedules:
        print(f"Schedules in force: {plain(', '.join(now.schedules))}.")
    print()
    print_table(
        ["BACKEND", "ENGINE", "STATE", "IN FLIGHT", "WINDOW", "MODELS"],
        (
            (
                backend.url,
                backend.engine,
                f"{backend.state} ({backend.detail})" if backend.detail else backend.state,
                backend.in_flight,
                f"{backend.window} ({backend.signal.replace('_', ' ')})",
                ", ".join(backend.models) or None,
            )
            for backend in now.backends
        ),
    )
    print()
    users = sorted(now.users, key=lambda user: (-user.waiting - user.running, -user.tokens_out))
    if users:
        columns = 6 if any(user.boosts_left is not None for user in users) else 5
        print_table(
            ["USER", "WAITING", "RUNNING", "TOKENS IN", "TOKENS OUT", "BOOSTS LEFT"][:columns],
            (
                (u.user, u.waiting, u.running, f"{u.tokens_in:,}", f"{u.tokens_out:,}", u.boosts_left)[
                    :columns
                ]
                for u in users[:_USERS_SHOWN]
            ),
        )
    else:
        print("No recent requests. Point a client at the URL that `yourturn serve` printed.")
    if len(users) > _USERS_SHOWN:
        print(f"... and {len(users) - _USERS_SHOWN} more; --json lists them all.")
    for warning in now.warnings:
        print(f"\nWarning: {plain(warning)}")
