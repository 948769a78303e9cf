"""The `yourturn` command. Its verbs import the server only when they run it, so the rest start quickly."""

import sys


def main() -> None:
    from yourturn.cli.app import app
    from yourturn.types.errors import Unreachable, YourturnError

    try:
        app(prog_name="yourturn")
    except YourturnError as error:
        print(f"yourturn: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, Unreachable) else 2)
