"""Short ways to make a family of series at a scrape."""

from collections.abc import Mapping
from typing import TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

Key = TypeVar("Key", bound=str | tuple[str, str])


def gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"yourturn_{name}", about, value)


def gauges(name: str, about: str, labels: str, values: Mapping[Key, float]) -> Metric:
    return _fill(GaugeMetricFamily(f"yourturn_{name}", about, labels=labels.split()), values)


def counters(name: str, about: str, labels: str, values: Mapping[Key, float]) -> Metric:
    return _fill(CounterMetricFamily(f"yourturn_{name}", about, labels=labels.split()), values)


def _fill(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[Key, float]) -> Metric:
    for key, value in values.items():
        family.add_metric([str(part) for part in key] if isinstance(key, tuple) else [str(key)], value)
    return family
