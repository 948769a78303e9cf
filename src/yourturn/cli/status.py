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
    print(f"{now.waiting} waiting, {now.running} running. Policy {now.policy}, auth {now.auth}.{coverage}\n")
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
        print_table(
            ["USER", "WAITING", "RUNNING", "TOKENS IN", "TOKENS OUT"],
            (
                (u.user, u.waiting, u.running, f"{u.tokens_in:,}", f"{u.tokens_out:,}")
                for u in users[:_USERS_SHOWN]
            ),
        )
    else:
        print("No recent requests. Point a client at the URL that `yourturn serve` printed.")
    if len(users) > _USERS_SHOWN:
        print(f"... and {len(users) - _USERS_SHOWN} more; --json lists them all.")
    for warning in now.warnings:
        print(f"\nWarning: {plain(warning)}")
