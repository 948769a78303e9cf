"""From what a caller says about a job to what the server is sent."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict, TypeVar

from yourturn.types.errors import ConfigError
from yourturn.types.jobs import JobRequest
from yourturn.types.units import parse_duration, parse_size

T = TypeVar("T")

# The key must not reach a job, and a job that submits another must not pass on who it is.
_NOT_INHERITED = (
    *("YOURTURN_KEY", "YOURTURN_JOB_ID", "YOURTURN_ATTEMPT"),
    *("YOURTURN_ARRAY_INDEX", "YOURTURN_CHECKPOINT_DIR"),
)


class JobOptions(TypedDict, total=False):
    """The flags of `yourturn run`. Sizes are bytes or like "10G", and durations seconds or like "2h".

    `env` adds to the caller's environment, and is all that the job gets if `inherit_env` is false.
    """

    gpus: int | None
    vram: int | str | None
    gpu_type: str | None
    cpus: int | None
    mem: int | str | None
    tier: str | None
    time: float | str | None
    estimate: float | str | None
    max_wait: float | str | None
    preemptible: bool
    grace: float | str
    signal: str
    after: str | Sequence[str]
    retries: int
    array: str | None
    name: str | None
    env: Mapping[str, str]
    inherit_env: bool
    workdir: str | Path | None
    dry_run: bool


def job_request(command: Sequence[str | Path], options: JobOptions) -> JobRequest:
    if unknown := options.keys() - JobOptions.__optional_keys__:
        raise TypeError(f"submit() got an unexpected keyword argument {min(unknown)!r}")
    if isinstance(command, str):
        raise TypeError('A command is a list of arguments. For a shell, give ["sh", "-c", TEXT].')
    arguments, after = [os.fspath(argument) for argument in command], options.get("after", ())
    workdir, env = _folder(options.get("workdir")), options.get("env", {})
    for text in (*arguments, workdir, *env, *env.values()):
        if not _is_unicode(text):
            raise ConfigError(f"{text[:60]!r} is not valid UTF-8. Rename it, or put it in a script.")
    inherited = _environment(workdir) if options.get("inherit_env", True) else {}
    grace_s = _read("grace", options.get("grace"), parse_duration)
    return JobRequest(
        command=arguments,
        gpus=options.get("gpus"),
        vram=_read("vram", options.get("vram"), parse_size),
        gpu_type=options.get("gpu_type"),
        cpus=options.get("cpus"),
        mem=_read("mem", options.get("mem"), parse_size),
        tier=options.get("tier"),
        time_s=_read("time", options.get("time"), parse_duration),
        estimate_s=_read("estimate", options.get("estimate"), parse_duration),
        max_wait_s=_read("max_wait", options.get("max_wait"), parse_duration),
        preemptible=options.get("preemptible", False),
        grace_s=JobRequest(command=[]).grace_s if grace_s is None else grace_s,
        signal=options.get("signal", "TERM"),
        after=[after] if isinstance(after, str) else list(after),
        retries=options.get("retries", 0),
        array=options.get("array"),
        name=options.get("name"),
        env={**inherited, **env},
        workdir=workdir,
        dry_run=options.get("dry_run", False),
    )


def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}


def _environment(workdir: str) -> dict[str, str]:
    env = {name: value for name, value in inherited_environment().items() if _is_unicode(name + value)}
    return env | {"PWD": workdir} if "PWD" in env else env


def _folder(given: str | Path | None) -> str:
    try:
        return str(Path(given or ".").expanduser().absolute())
    except (OSError, RuntimeError):
        raise ConfigError(f"The folder {str(given or '.')!r} no longer exists. Change to another.") from None


def _read(name: str, value: T | str | None, parse: Callable[[str], T]) -> T | None:
    try:
        return parse(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ConfigError(f"--{name.replace('_', '-')}: {error}.") from None


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
