"""What makes pods or holds them back: controllers, quotas and Kueue. And the events that tell of it."""

import msgspec

from yourturn.doctor.kube.pods import Amounts, Condition, Object, Part, Pod


class RollingUpdate(Part):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"


class Strategy(Part):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate | None = None


class ControllerSpec(Part):
    template: Pod = msgspec.field(default_factory=Pod)
    replicas: int | None = None
    parallelism: int | None = None
    completions: int | None = None
    suspend: bool = False
    paused: bool = False
    strategy: Strategy | None = None


class ControllerStatus(Part):
    conditions: list[Condition] = []
    succeeded: int = 0


class Controller(Object):
    """A Job, Deployment, ReplicaSet, StatefulSet or DaemonSet."""

    spec: ControllerSpec = msgspec.field(default_factory=ControllerSpec)
    status: ControllerStatus = msgspec.field(default_factory=ControllerStatus)


class QuotaAmounts(Part):
    hard: Amounts = {}
    used: Amounts = {}


class Scope(Part):
    scope_name: str = ""
    operator: str = "Exists"
    values: list[str] = []


class ScopeSelector(Part):
    match_expressions: list[Scope] = []


class QuotaSpec(QuotaAmounts):
    scopes: list[str] = []
    scope_selector: ScopeSelector | None = None


class Quota(Object):
    spec: QuotaSpec = msgspec.field(default_factory=QuotaSpec)
    status: QuotaAmounts = msgspec.field(default_factory=QuotaAmounts)


class KueueSpec(Part):
    queue_name: str = ""
    active: bool = True


class KueueWorkload(Object):
    spec: KueueSpec = msgspec.field(default_factory=KueueSpec)
    status: ControllerStatus = msgspec.field(default_factory=ControllerStatus)


class Subject(Part):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class Event(Object):
    involved_object: Subject = msgspec.field(default_factory=Subject)
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None
    event_time: str | None = None
