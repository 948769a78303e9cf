"""Matching labels, nodes and taints, and saying a selector in kubectl's words."""

import re
from collections.abc import Iterable, Mapping

from yourturn.doctor.kube.places import Node, Taint
from yourturn.doctor.kube.pods import LabelSelector, NodeSelector, NodeTerm, Requirement, Toleration

Labels = Mapping[str, str]
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def meets(requirement: Requirement, labels: Labels) -> bool:
    value = labels.get(requirement.key)
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    return len(requirement.values) == 1 and _compares(
        value or "", requirement.operator, requirement.values[0]
    )


def requirements(selector: LabelSelector) -> list[Requirement]:
    pairs = [Requirement(key=k, operator="In", values=[v]) for k, v in selector.match_labels.items()]
    return pairs + selector.match_expressions


def selects(selector: LabelSelector | None, labels: Labels) -> bool:
    """An empty selector selects everything, and a missing one nothing."""
    return (
        selector is not None
        and selector.match_labels.items() <= labels.items()
        and all(meets(requirement, labels) for requirement in selector.match_expressions)
    )


def narrowed(
    selector: LabelSelector | None,
    labels: Labels,
    match_keys: Iterable[str],
    mismatch_keys: Iterable[str] = (),
) -> LabelSelector | None:
    """Fold in matchLabelKeys and mismatchLabelKeys, where the API server has not done so already."""
    if selector is None:
        return None
    folded = {(r.key, r.operator) for r in selector.match_expressions if len(r.values) == 1}
    keys = [(key, "In") for key in match_keys] + [(key, "NotIn") for key in mismatch_keys]
    more = [
        Requirement(key=k, operator=o, values=[labels[k]])
        for k, o in keys
        if k in labels and (k, o) not in folded
    ]
    return LabelSelector(
        match_labels=selector.match_labels, match_expressions=selector.match_expressions + more
    )


def labels_read_by(selector: NodeSelector) -> set[str]:
    terms = selector.node_selector_terms
    return {requirement.key for term in terms for requirement in term.match_expressions + term.match_fields}


def unmet(term: NodeTerm, node: Node) -> list[Requirement]:
    fields = {"metadata.name": node.metadata.name}
    missed = [r for r in term.match_expressions if not meets(r, node.metadata.labels)]
    return missed + [r for r in term.match_fields if not meets(r, fields)]


def selects_node(selector: NodeSelector, node: Node) -> bool:
    """One term is enough. An empty term selects nothing."""
    terms = selector.node_selector_terms
    return any((term.match_expressions or term.match_fields) and not unmet(term, node) for term in terms)


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(_tolerates(toleration, taint) for toleration in tolerations)


def untolerated(taints: Iterable[Taint], tolerations: list[Toleration]) -> list[Taint]:
    return [t for t in taints if t.effect in ("NoSchedule", "NoExecute") and not tolerates(tolerations, t)]


def format_requirement(requirement: Requirement) -> str:
    key, values = requirement.key, ",".join(requirement.values)
    one = len(requirement.values) == 1
    return {
        "In": f"{key}={values}" if one else f"{key} in ({values})",
        "NotIn": f"{key}!={values}" if one else f"{key} notin ({values})",
        "Exists": key,
        "DoesNotExist": f"!{key}",
        "Gt": f"{key}>{values}",
        "Lt": f"{key}<{values}",
    }.get(requirement.operator, f"{key} {requirement.operator} ({values})")


def format_selector(selector: LabelSelector | None) -> str:
    if selector is None:
        return "no selector"
    return ",".join(map(format_requirement, requirements(selector))) or "any labels"


def format_taint(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("", "Equal"):
        return toleration.value == taint.value
    return toleration.operator == "Exists" or _compares(taint.value, toleration.operator, toleration.value)


def _compares(value: str, operator: str, bound: str) -> bool:
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else operator == "Lt" and int(value) < int(bound)
