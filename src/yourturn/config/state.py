"""The state folder, and what lives in it."""

import os
import stat
import sys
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

    def doubts(self) -> list[str]:
        """For a server that is root, and so may run other people's jobs."""
        if sys.platform != "linux" or os.geteuid() != 0:
            return []
        path, found = self.path.resolve(), []
        if closed := next((p for p in (path, *path.parents) if not p.stat().st_mode & stat.S_IXOTH), None):
            found.append(
                f"Other Unix users cannot pass through {closed}, so they cannot reach the socket or their "
                f"checkpoints. For a shared server, use --state-dir {SYSTEM_WIDE}."
            )
        if path.stat().st_uid != 0 or path.stat().st_mode & stat.S_IWOTH:
            found.append(f"Whoever can write to {path} can have commands run as root. Let only root do so.")
        return found
