"""How much of a card a vLLM container takes at start, read from its command."""

import re

import msgspec

DEFAULT = 0.9

_SERVER = re.compile(r"\bvllm\s+serve\b|\bvllm\.entrypoints\.")
_IMAGE = re.compile(r"(^|/)vllm(-openai[\w.-]*|-cuda[\w.-]*)?([:@][^/]*)?$")
_SHARE = re.compile(r"--gpu[-_]memory[-_]utilization[=\s\\]+[\"']?([^\s\"';&]+)")
_SET_ELSEWHERE = re.compile(r"--(config|kv[-_]cache[-_]memory\S*)[=\s]")
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")


class Variable(msgspec.Struct):
    name: str = ""
    value: str | float = ""


class Launch(msgspec.Struct):
    image: str = ""
    command: list[str | float] = []
    args: list[str | float] = []
    env: list[Variable] = []


def reserved_share(launch: Launch) -> float | None:
    """None if it is not vLLM, or if the share is set where it cannot be seen."""
    values = {variable.name: str(variable.value) for variable in launch.env}
    line = " ".join(map(str, launch.command + launch.args))
    line = _VARIABLE.sub(lambda match: values.get(match[1]) or match[0], line)
    if not (_SERVER.search(line) or (not launch.command and _IMAGE.search(launch.image))):
        return None
    if not (given := _SHARE.findall(line)):
        return None if _SET_ELSEWHERE.search(line) else DEFAULT
    try:
        share = float(given[-1])
    except ValueError:
        return None
    return share if 0 < share <= 1 else None
