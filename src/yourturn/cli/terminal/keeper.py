"""The process that holds the lease and runs the command."""

import math
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from yourturn.cli import describe
from yourturn.cli.render import tell
from yourturn.cli.terminal import processes
from yourturn.cli.terminal.lease import Lease
from yourturn.client.submission import own_environment
from yourturn.jobs.supervisor import tree
from yourturn.types.errors import Unreachable
from yourturn.types.tickets import State
from yourturn.types.units import counted, show_duration

GRACE_S = 10.0

_LEFTOVERS_S = 2.0
_SERVER_FIRST_S = 2.0  # It enforces the time limit itself, unless it is away.
_REMIND_S = 300.0
_CANNOT_RUN = 126
_LEASE_CHANGED = signal.SIGUSR1
_EVENTS = {signal.SIGCHLD, _LEASE_CHANGED, *processes.ENDING}
_SHELLS = {"sh", "ash", "bash", "dash", "zsh", "fish", "ksh", "mksh", "csh", "tcsh", "nu", "xonsh"}


class Keeper:
    """Made in the front, and run in its child. Every event reaches it as a signal that it has blocked."""

    def __init__(self, command: list[str], lease: Lease) -> None:
        self._command, self._lease = command, lease
        self._front, self._group = os.getpid(), os.getpgrp()
        self._code: int | None = None

    def run(self) -> int:
        signal.pthread_sigmask(signal.SIG_BLOCK, _EVENTS)
        os.setpgid(0, 0)
        tree.adopt_orphans()
        tree.signal_on_parents_death(signal.SIGTERM)
        if os.getppid() != self._front:
            signal.raise_signal(signal.SIGTERM)
        self._lease.hold(lambda: os.kill(os.getpid(), _LEASE_CHANGED))
        code = self._wait_for_turn()
        return self._work() if code is None else code

    def _wait_for_turn(self) -> int | None:
        """None once the cards are ours, and otherwise the code to exit with."""
        lease, told, told_at = self._lease, None, 0.0
        while (number := signal.sigwait(_EVENTS)) not in processes.ENDING:
            update = lease.latest
            ticket = update.ticket
            if why := self._why_to_stop():
                _say(f"Job {lease.id} did not start. {why}")
                return describe.STOPPED
            if lease.trouble:
                _say(f"{lease.trouble} Your place is kept if it returns.")
            elif ticket.state is State.RUNNING:
                if update.env is not None:
                    return None
            else:
                news = (
                    ticket.state,
                    ticket.position,
                    ticket.eta_s is None,
                    ticket.reason and ticket.reason.code,
                )
                if news != told or time.monotonic() > told_at + _REMIND_S:
                    _say(describe.progress(ticket) + " Ctrl-C gives up." * (not told))
                    told, told_at = news, time.monotonic()
        lease.cancel()
        _say(f"Job {lease.id} is cancelled.", midline=True)
        return 128 + number

    def _work(self) -> int:
        lease, ticket = self._lease, self._lease.latest.ticket
        limit_s = ticket.job.time_s if ticket.job else None
        cards = counted(len(ticket.job.devices), "GPU") if ticket.job and ticket.job.devices else "no GPU"
        until = f", for up to {show_duration(limit_s)}" if limit_s else ""
        _say(f"Job {lease.id} has {cards}{until}." + " `exit` ends it." * self._is_a_shell())
        try:
            self._main = subprocess.Popen(
                self._command,
                env=own_environment() | (lease.latest.env or {}),
                process_group=self._group,
                preexec_fn=_prepare,
            )
        except OSError as error:
            _say(f"Cannot run {self._command[0]!r}: {error.strerror}.")
            lease.report_exit(_CANNOT_RUN)
            return _CANNOT_RUN

        why, left_by = self._watch(time.monotonic() + (limit_s or math.inf) + _SERVER_FIRST_S)
        if why:
            _say(f"Job {lease.id} is ending. {why}", midline=True)
        code = self._stop()
        if survivors := processes.end_descendants(_LEFTOVERS_S):
            _say(f"Could not end process {', '.join(map(str, survivors))}. It may still be using a card.")
        if left_by:
            return 128 + left_by  # The server learns of it from the dropped lease.
        lease.report_exit(code)
        _say(f"Job {lease.id} has ended.")
        return describe.STOPPED if why else code

    def _watch(self, deadline: float) -> tuple[str | None, int | None]:
        """Until the command has ended or must. Returns why, or the signal by which the caller left."""
        while self._is_running():
            if why := self._why_to_stop():
                return why, None
            if time.monotonic() >= deadline:
                return "Its time limit is up.", None
            # SIGINT and SIGQUIT come from the keyboard, so the command has had them too.
            if (number := _next_event(deadline)) in (signal.SIGTERM, signal.SIGHUP):
                return None, number
        return None, None

    def _stop(self) -> int:
        if self._is_running():  # An interactive shell ignores SIGTERM, and passes SIGHUP on to its jobs.
            processes.ask_to_end([self._main.pid], signal.SIGHUP if self._is_a_shell() else signal.SIGTERM)
        deadline = time.monotonic() + GRACE_S
        while self._is_running() and time.monotonic() < deadline:
            _next_event(deadline)
        return 128 + signal.SIGKILL if self._code is None else self._code

    def _why_to_stop(self) -> str | None:
        ticket, trouble = self._lease.latest.ticket, self._lease.trouble
        if ticket.state not in (State.WAITING, State.HELD, State.RUNNING):
            return ticket.reason.message if ticket.reason else f"The server says that it is {ticket.state}."
        return str(trouble) if trouble and not isinstance(trouble, Unreachable) else None

    def _is_running(self) -> bool:
        self._code = processes.reap().get(self._main.pid, self._code)
        return self._code is None

    def _is_a_shell(self) -> bool:
        program, *arguments = self._command
        known = program == os.environ.get("SHELL") or Path(program).name in _SHELLS
        return known and all(argument.startswith("-") for argument in arguments)


def _next_event(deadline: float) -> int | None:
    event = signal.sigtimedwait(_EVENTS, min(max(0, deadline - time.monotonic()), 3600))
    return event and event.si_signo


def _prepare() -> None:
    tree.signal_on_parents_death(signal.SIGHUP)  # For when the front and the keeper are both killed.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _say(text: str, *, midline: bool = False) -> None:
    with suppress(OSError):  # The terminal may be gone.
        tell(*[""] * midline, f"yourturn: {text}")
