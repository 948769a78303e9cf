"""Changes as kubectl commands, quoted for a POSIX shell."""

import json
import re
import shlex

from yourturn.doctor.report import Change

KUEUE_WORKLOAD = "Workload.kueue.x-k8s.io"


def command(change: Change) -> str:
    # In the forms kind/name and --flag=value, no name can pass for an option.
    target = [f"{change.kind.lower()}/{change.name}"]
    if change.namespace:
        target.append(f"--namespace={change.namespace}")
    patch = json.dumps(change.patch, separators=(",", ":"))
    if change.action == "delete":
        return _kubectl("delete", *target)
    if change.action == "patch":
        style = ["--type=merge"] if change.kind == KUEUE_WORKLOAD else []
        return _kubectl("patch", *target, *style, "-p", patch)
    # Through a file, so that the object is not lost if the server refuses the new one.
    file = re.sub(r"[^A-Za-z0-9.-]", "-", target[0]) + ".json"
    get = _kubectl("get", *target, "-o", "json")
    edit = _kubectl("patch", "--local", "-f", "-", "-o", "json", "-p", patch)
    return f"{get} | {edit} > {file} && {_kubectl('replace', '--force', '-f', file)}"


def _kubectl(*arguments: str) -> str:
    return shlex.join(["kubectl", *arguments])
