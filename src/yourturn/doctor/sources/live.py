"""A live cluster, a page at a time. It only ever lists."""

from pathlib import Path
from urllib.parse import quote

import msgspec

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.pods import Object
from yourturn.doctor.snapshot import Gap
from yourturn.doctor.sources.api import Api, Declined, ListMeta
from yourturn.doctor.sources.kinds import DRA, KINDS, KUEUE, Kind
from yourturn.doctor.sources.objects import read_object
from yourturn.types.errors import YourturnError

PAGE = 500
_EXPIRIES = 3
_ROLE = "Ask for the read-only role in yourturn's deploy/doctor-rbac.yaml."


class _Page(msgspec.Struct):
    items: list[msgspec.Raw] | None
    metadata: ListMeta = ListMeta()


class _Version(msgspec.Struct):
    version: str


class _Group(msgspec.Struct):
    name: str
    versions: list[_Version]  # The preferred one first.


class _Groups(msgspec.Struct):
    groups: list[_Group]


def read_cluster(
    kubeconfig: Path | str | None = None, context: str | None = None, namespace: str | None = None
) -> tuple[Cluster, list[Gap]]:
    return list_cluster(Api(kubeconfig, context), namespace)


def list_cluster(api: Api, namespace: str | None = None) -> tuple[Cluster, list[Gap]]:
    """Cards are held from every namespace, so `namespace` is only where to look when that is forbidden."""
    cluster, namespace, versions = Cluster(), namespace or api.namespace, _versions(api)
    gaps, forbidden, narrowed = [], [], []
    for kind in KINDS:
        served = versions.get(kind.group, []) if kind.group in (DRA, KUEUE) else ["v1"]
        try:
            try:
                items = _list_kind(api, kind, served, None)
            except Declined as error:
                if error.status != 403 or not kind.namespaced:
                    raise
                items = _list_kind(api, kind, served, namespace)
                narrowed.append(kind.plural)
            setattr(cluster, kind.field, items)
        except YourturnError as error:
            if isinstance(error, Declined) and error.status == 403:
                forbidden.append(kind.plural)
            elif isinstance(error, Declined) or kind.name not in ("Node", "Pod"):
                gaps.append(Gap(f"Listing {kind.plural} failed: {error}", "Try again."))
            else:
                raise
    if narrowed:
        risk = " Cards held from other namespaces look free." if "pods" in narrowed else ""
        gaps.append(
            Gap(f"You may list {', '.join(narrowed)} only in the namespace {namespace}.{risk}", _ROLE)
        )
    if forbidden:
        gaps.append(Gap(f"You may not list {', '.join(forbidden)}.", _ROLE))
    return cluster, gaps


def _versions(api: Api) -> dict[str, list[str]]:
    try:
        groups = msgspec.json.decode(api.get("/apis"), type=_Groups).groups
    except Declined as error:
        raise YourturnError(f"The cluster {api.name} would not list its APIs: {error}") from None
    except msgspec.DecodeError:
        raise YourturnError(f"The address of {api.name} answers, but not as Kubernetes does.") from None
    return {group.name: [served.version for served in group.versions] for group in groups}


def _list_kind(api: Api, kind: Kind, versions: list[str], namespace: str | None) -> list[Object]:
    """A kind that no version serves is one of which there are none."""
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    for version in versions:
        root = f"/apis/{kind.group}/{version}" if kind.group else f"/api/{version}"
        try:
            return _list_pages(api, kind, f"{root}{scope}/{kind.plural}")
        except Declined as error:
            if error.status != 404 or not kind.group:
                raise
    return []


def _list_pages(api: Api, kind: Kind, path: str) -> list[Object]:
    items: list[Object] = []
    resume, expiries = "", 0
    while True:
        try:
            body = api.get(path, {"limit": str(PAGE)} | ({"continue": resume} if resume else {}))
            page = msgspec.json.decode(body, type=_Page)
        except msgspec.DecodeError as error:
            raise YourturnError(f"The reply to {path} is not a list: {error}.") from None
        except Declined as error:
            if error.status != 410 or (expiries := expiries + 1) > _EXPIRIES:
                raise
            # The list's revision was compacted away. The server usually offers to go on from a newer one.
            if not (resume := error.resume):
                items = []
            continue
        items += filter(None, (read_object(raw, kind) for raw in page.items or []))
        if not (resume := page.metadata.resume):
            return items
