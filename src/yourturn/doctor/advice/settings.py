"""Settings to apply. Each is one YAML document, with the commands that apply it as comments."""

import json
import shlex
from collections.abc import Sequence

import yaml

from yourturn.doctor.advice.hardware import Profile
from yourturn.doctor.kube.gpus import NVIDIA
from yourturn.types.names import printable

_CONFIG_MAP = "gpu-sharing"
_NODES_A_LINE = 20
_PATCH_POLICY = "kubectl patch clusterpolicies.nvidia.com/cluster-policy --type merge"


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(
    str, lambda out, text: out.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def device_plugin(method: str, replicas: int, nodes: Sequence[str], *, rename: bool) -> str:
    """`method` is timeSlicing or mps. The plugin ignores these options anywhere but under it."""
    options = {
        "renameByDefault": rename,
        "failRequestsGreaterThanOne": True,
        "resources": [{"name": NVIDIA, "replicas": replicas}],
    }
    key = f"{'mps' if method == 'mps' else 'time-slicing'}-{replicas}{'-renamed' if rename else ''}"
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": _CONFIG_MAP, "namespace": "gpu-operator"},
        "data": {key: _dump({"version": "v1", "sharing": {method: options}})},
    }
    patch = json.dumps({"spec": {"devicePlugin": {"config": {"name": _CONFIG_MAP}}}})
    return _dump(config_map) + _comments(
        "If the device plugin has a ConfigMap already, add this entry to it and only label the nodes.",
        f"kubectl apply --server-side --field-manager {key} -f THIS_FILE",
        f"{_PATCH_POLICY} -p {shlex.quote(patch)}",
        *_labels(nodes, f"nvidia.com/device-plugin.config={key}"),
    )


def mig_manager(profile: Profile, nodes: Sequence[str]) -> str:
    return _dump({"spec": {"mig": {"strategy": "mixed"}}}) + _comments(
        f"{_PATCH_POLICY} --patch-file THIS_FILE",
        *_labels(nodes, f"nvidia.com/mig.config=all-{profile.name}"),
    )


def idle_timeout() -> str:
    return _dump({"jobs": {"idle_timeout": "2h"}})


def _labels(nodes: Sequence[str], label: str) -> list[str]:
    names = [shlex.quote(f"node/{printable(node)}") for node in nodes or ["NODE"]]
    return [
        f"kubectl label --overwrite {' '.join(names[i : i + _NODES_A_LINE])} {label}"
        for i in range(0, len(names), _NODES_A_LINE)
    ]


def _comments(*lines: str) -> str:
    return "".join(f"# {line}\n" for line in lines)


def _dump(document: object) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False)
