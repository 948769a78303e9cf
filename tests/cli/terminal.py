"""A real pseudo-terminal, with a shell in it as a user would have."""

import os
import re
import select
import shlex
import signal
import subprocess
import sys
import termios
from contextlib import suppress

import psutil

YOURTURN = shlex.join([sys.executable, "-m", "yourturn"])


class Terminal:
    """Its own prompt is `outer>`, and that of a shell in a job is `job 1>`."""

    def __init__(self, folder, *command):
        (folder / ".bashrc").write_text("PS1='job $YOURTURN_JOB_ID>'")
        self.master, slave = os.openpty()
        self.process = subprocess.Popen(
            ["env", "--default-signal", "setsid", "--ctty", *(command or ["bash", "--norc"])],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=folder,
            env=os.environ | {"HOME": str(folder), "SHELL": "bash", "PS1": "outer>", "TERM": "dumb"},
        )
        os.close(slave)
        self._unread = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
        self.hang_up()

    @property
    def is_cooked(self):
        return bool(termios.tcgetattr(self.master)[3] & termios.ICANON)

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
        self.master = None

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        while not (found := re.search(pattern, self._unread)):
            assert select.select([self.master], [], [], 20)[0], f"No {pattern!r} in {self._unread!r}"
            try:
                self._unread += os.read(self.master, 4096).decode(errors="replace")
            except OSError:
                raise AssertionError(f"It closed with no {pattern!r} in {self._unread!r}") from None
            assert "Traceback" not in self._unread, self._unread
        self._unread = self._unread[found.end() :]
        return found

    def exit_code(self):
        """Of what was last run in the outer shell."""
        self.expect("outer>")
        self.type("echo code=$?\n")
        return int(self.expect(r"code=(\d+)")[1])
