"""The state folder, and what lives in it."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

SYSTEM_WIDE = Path("/var/lib/yourturn")


@dataclass(frozen=True)
class StateDir:
    path: Path

    @classmethod
    def candidates(cls, given: str | Path | None = None) -> list["StateDir"]:
        """Where to look for a server, best first. A server itself uses the first."""
        if chosen := given or os.environ.get("YOURTURN_STATE_DIR"):
            return [cls(Path(chosen).expanduser())]
        return [cls(platformdirs.user_state_path("yourturn")), cls(SYSTEM_WIDE)]

    @property
    def database(self) -> Path:
        return self.path / "yourturn.db"

    @property
    def jobs(self) -> Path:
        """Their logs, exit records and checkpoints."""
        return self.path / "jobs"

    @property
    def lock(self) -> Path:
        return self.path / "yourturn.lock"

    @property
    def socket(self) -> Path:
        return self.path / "yourturn.sock"

    @property
    def token(self) -> Path:
        """The server's URL and an admin key, a line each. Written only where there can be no socket."""
        return self.path / "yourturn.token"
