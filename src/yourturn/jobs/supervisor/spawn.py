"""Starting a job's main process, as its user."""

import errno
import os
import pwd
import signal
from pathlib import Path
from typing import NamedTuple, NoReturn

from yourturn.jobs.supervisor import tree
from yourturn.jobs.supervisor.files import JobFolder, Plan

NOT_FOUND, NOT_POSSIBLE = 127, 126  # As in a shell.

_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"


class CannotStart(Exception):
    def __init__(self, detail: str, code: int = NOT_POSSIBLE) -> None:
        super().__init__(detail)
        self.code = code


class Main(NamedTuple):
    """`output` is its standard output and error. If the command never ran, `excuse` says why."""

    pid: int
    output: int
    excuse: int


def spawn(plan: Plan, mark: int) -> Main:
    """Raises CannotStart. It does not wait for the command to load: a file server may hang."""
    user = _find_user(plan.unix_user)
    output, job_output = os.pipe()
    excuse, job_excuse = os.pipe()
    if os.geteuid() == 0:
        os.chown(JobFolder(Path(plan.folder)).checkpoints, user.pw_uid, user.pw_gid, follow_symlinks=False)
        os.fchown(job_output, user.pw_uid, user.pw_gid)  # Or it could not open /dev/stdout.
    tree.adopt_orphans()
    supervisor = os.getpid()
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if (pid := os.fork()) == 0:
            code = NOT_POSSIBLE
            try:
                tree.take_mark(mark)
                _detach(job_output, keep=job_excuse)
                _become(user, supervisor)
                _enter(plan.workdir or (user.pw_dir if os.access(user.pw_dir, os.X_OK) else "/"), user)
                if plan.umask is not None:
                    os.umask(plan.umask)
                _execute(plan.command, plan.env, user)
            except Exception as error:
                code = error.code if isinstance(error, CannotStart) else code
                os.write(job_excuse, str(error).encode(errors="replace")[:4096])
            finally:
                os._exit(code)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.close(job_output)
    os.close(job_excuse)
    os.set_blocking(output, False)
    return Main(pid, output, excuse)


def _find_user(name: str) -> pwd.struct_passwd:
    me = os.geteuid()
    try:
        user = pwd.getpwnam(name)
    except (KeyError, ValueError):
        if name != str(me):
            raise CannotStart(f"this machine has no Unix user {_quote(name)}") from None
        user = pwd.struct_passwd((name, "", me, os.getegid(), "", "/", ""))  # Nameless, as in a container.
    if me not in (0, user.pw_uid):
        raise CannotStart(f"the server is not root, so it cannot run a job as {_quote(name)}")
    return user


def _detach(output: int, *, keep: int) -> None:
    """Leave the job nothing of the supervisor's: no file, session or signal handler."""
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.closerange(3, keep)
    os.closerange(keep + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)  # noqa: PTH208
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _become(user: pwd.struct_passwd, supervisor: int) -> None:
    """Nothing can be imported after this: the user may have no right to read this Python."""
    if user.pw_uid != os.geteuid():
        os.initgroups(user.pw_name, user.pw_gid)
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
    tree.signal_on_parents_death(signal.SIGKILL)  # Only now, since a change of user clears it.
    if os.getppid() != supervisor:
        raise CannotStart("its supervisor is gone")


def _enter(workdir: str, user: pwd.struct_passwd) -> None:
    try:
        os.chdir(workdir)
    except FileNotFoundError:
        raise CannotStart(f"the folder {_quote(workdir)} does not exist", NOT_FOUND) from None
    except OSError as error:
        raise CannotStart(f"{user.pw_name} cannot enter {_quote(workdir)}: {error.strerror}") from None


def _execute(command: list[str], env: dict[str, str], user: pwd.struct_passwd) -> NoReturn:
    name = command[0]
    folders = env.get("PATH", _USUAL_PATH).split(":")
    problem = None
    for path in [name] if "/" in name else [f"{folder or '.'}/{name}" for folder in folders]:
        try:
            os.execve(path, command, env)
        except OSError as error:
            if os.access(path, os.F_OK) or ("/" in name and isinstance(error, PermissionError)):
                problem = problem or f"{user.pw_name} cannot run {_quote(path)}: {_explain(error)}"
    if problem:
        raise CannotStart(problem)
    if " " in name:
        hint = "a command passes through no shell, so give its words separately, or use sh -c"
    else:
        hint = "check the path" if "/" in name else "check the name and the job's PATH"
    raise CannotStart(f"the command {_quote(name)} was not found; {hint}", NOT_FOUND)


def _explain(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return "the interpreter on its #! line does not exist"
    if isinstance(error, PermissionError):
        return "permission denied; make it executable, or put its interpreter before it"
    if error.errno == errno.ENOEXEC:
        return "it is not a program; give it a #! line, or put its interpreter before it"
    return error.strerror or str(error)


def _quote(text: str) -> str:
    return repr(text if len(text) <= 120 else f"{text[:60]}...{text[-57:]}")
