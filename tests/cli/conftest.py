import shlex
import sys
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from tests.cli.lab import Lab
from yourturn.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def new_lab(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with ExitStack() as stack:
        yield lambda *args, **settings: stack.enter_context(Lab(folder, *args, **settings))


@pytest.fixture
def lab(new_lab):
    return new_lab()


@pytest.fixture
def yourturn(monkeypatch, capsys):
    """Runs a command line in this process."""

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["yourturn", *shlex.split(line), *more])
        try:
            main()
        except SystemExit as stop:
            return Result(stop.code or 0, *capsys.readouterr())
        return Result(0, *capsys.readouterr())

    return run
