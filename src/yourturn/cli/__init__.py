"""The `yourturn` command. Its verbs import the server only when they run it, so the rest start quickly."""

import io
import sys


def main() -> None:
    from yourturn.cli.render import tell
    from yourturn.types.errors import Unreachable, YourturnError

    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that its encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if not _list_quickly(sys.argv[1:]):
            from yourturn.cli.app import app

            app(prog_name="yourturn")
    except YourturnError as error:
        tell(*f"yourturn: {error}".split("\n"))
        sys.exit(1 if isinstance(error, Unreachable) else 2)
    except KeyboardInterrupt:
        sys.exit(130)


def _list_quickly(words: list[str]) -> bool:
    if words[:1] != ["ls"]:
        return False
    from yourturn.cli.listing import list_tickets, usual_flags
    from yourturn.cli.render import data_output

    if (flags := usual_flags(words[1:])) is not None:
        with data_output():
            list_tickets(**flags)
    return flags is not None
