import json
import sys

import pytest

from yourturn.cli import main


@pytest.fixture
def simulate(monkeypatch, capsys, folder):
    """Gives the exit code, the output and the errors. `rows` become the trace."""
    monkeypatch.chdir(folder)

    def simulate(flags, header, rows):
        if rows:
            (folder / "t.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        monkeypatch.setattr(sys, "argv", ["yourturn", "simulate", *(["t.csv"] if rows else []), *flags])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return simulate


@pytest.fixture
def report(run):
    def report(*flags, **kwargs):
        code, out, err = run("--json", *flags, **kwargs)
        assert (code, err) == (0, "")
        return json.loads(out)

    return report
