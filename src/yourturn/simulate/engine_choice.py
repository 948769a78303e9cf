"""The engine that `--engine` names: a preset, or a file of its constants."""

import difflib
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import yaml

from yourturn.config.reader import read_value
from yourturn.core.window import Load
from yourturn.simulate.engine import PRESETS, EngineSpec
from yourturn.types.errors import ConfigError
from yourturn.types.units import parse_duration

_SPEC_FIELDS = [field.name for field in fields(EngineSpec)]
_FIELDS = [*_SPEC_FIELDS, "gauge", "preset"]
_OPAQUE = {"small-4"}  # Like the demo's engine, it publishes no gauge.
_LONGEST_S = 3600


@dataclass(frozen=True)
class EngineChoice:
    name: str
    spec: EngineSpec
    gauge: bool  # Whether it tells the gateway how many wait inside it.

    @property
    def scrape(self) -> Callable[[Load, float], Load] | None:
        return (lambda load, _: load) if self.gauge else None


def choose_engine(name: str) -> EngineChoice:
    if name.lower() in PRESETS:
        return EngineChoice(name.lower(), PRESETS[name.lower()], name.lower() not in _OPAQUE)
    path = Path(name)
    given = _read_file(path)
    base = choose_engine(given.pop("preset")) if "preset" in given else None
    gauge = given.pop("gauge", base.gauge if base else True)
    values = (asdict(base.spec) if base else {"cache_tokens": None}) | given
    if missing := [field for field in _SPEC_FIELDS if field not in values]:
        raise ConfigError(f"{path} lacks {', '.join(missing)}. Add them, or start from `preset: fast-256`.")
    return EngineChoice(path.name, EngineSpec(**values), gauge)


def parse_cache(text: str) -> float:
    if text.lower() in ("unlimited", "off"):
        return math.inf if text.lower() == "unlimited" else 0
    try:
        return _whole(text, least=0)
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a number of tokens, `unlimited` or `off`") from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        # JSON may be indented with tabs, which YAML forbids.
        root = yaml.compose(path.read_bytes().replace(b"\t", b" "), yaml.SafeLoader)
    except FileNotFoundError:
        raise ConfigError(f"--engine: {path} is neither a file nor one of {', '.join(PRESETS)}.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read the engine file {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{path}, line {line}: not valid YAML or JSON: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise ConfigError(f"{path} is not YAML or JSON in UTF-8.") from None
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(f"{path} should hold `name: value` pairs for {', '.join(_SPEC_FIELDS)}.")
    values: dict[str, Any] = {}
    for key, value in root.value:
        try:
            field = _field(key)
            if field in values:
                raise ValueError(f"{field} is given twice")
            values[field] = _value(field, value)
        except ValueError as error:
            raise ConfigError(f"{path}, line {key.start_mark.line + 1}: {error}.") from None
    return values


def _field(key: yaml.Node) -> str:
    name = key.value if isinstance(key, yaml.ScalarNode) else "?"
    if name not in _FIELDS:
        nearest = difflib.get_close_matches(name.lower(), _FIELDS, n=1)
        hint = f"The nearest is {nearest[0]}" if nearest else f"Known: {', '.join(_FIELDS)}"
        raise ValueError(f"unknown field {name[:40]!r}. {hint}")
    return name


def _value(field: str, node: yaml.Node) -> object:
    try:
        if not isinstance(node, yaml.ScalarNode):
            raise ValueError("expected one value")
        text: str = node.value
        if field == "preset":
            if text not in PRESETS:
                raise ValueError(f"{text[:40]!r} is not one of {', '.join(PRESETS)}")
            return text
        if field == "gauge":
            return read_value(text, bool)
        if field == "cache_tokens":
            return parse_cache(text)
        return _seconds(text, 1e-6 if field == "step_s" else 0) if field.endswith("_s") else _whole(text, 1)
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None


def _seconds(text: str, least: float) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = parse_duration(text)
    if not least <= seconds <= _LONGEST_S:
        raise ValueError(f"{text[:40]!r} is not a time {'above' if least else 'from'} 0, up to an hour")
    return seconds


def _whole(text: str, least: int) -> int:
    digits = text.replace("_", "").replace(",", "")
    if not (digits.isdecimal() and len(digits) < 16 and int(digits) >= least):
        raise ValueError(f"{text[:40]!r} is not a whole number, {least} or more")
    return int(digits)
