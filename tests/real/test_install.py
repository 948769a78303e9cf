"""The package as a user installs it, away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_once_installed(folder, source):
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    scripts = folder / "venv" / "bin"
    subprocess.run(
        [scripts / "pip", "install", "-q", "-c", ROOT / "constraints.txt", source(folder)], check=True
    )
    output = subprocess.check_output([scripts / "yourturn", "demo", "--exit"], cwd=folder, text=True)
    assert "THROUGH YOURTURN" in output and "simulated" in output
    subprocess.run([scripts / "yourturn", "config", "init"], cwd=folder, check=True)
    assert list(folder.glob("venv/lib/*/site-packages/yourturn/py.typed"))
