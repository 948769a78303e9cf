"""Reading from an API server. The official client finds the address and signs in; replies stay raw bytes,
since its own objects take far too long to build for a large cluster."""

import os
from pathlib import Path

import msgspec

from yourturn.types.errors import YourturnError

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Declined(YourturnError):
    """The server answered, but not with what was asked for."""

    def __init__(self, status: int, body: bytes) -> None:
        try:
            said = msgspec.json.decode(body, type=_Status)
        except msgspec.DecodeError:
            said = _Status()
        super().__init__(f"{status} {said.message}".strip())
        self.status, self.resume = status, said.metadata.resume


class ListMeta(msgspec.Struct, frozen=True):
    resume: str = msgspec.field(default="", name="continue")


class _Status(msgspec.Struct):
    message: str = ""
    metadata: ListMeta = ListMeta()


def is_configured() -> bool:
    return bool(os.environ.get("KUBECONFIG") or _default_file().exists() or _in_pod())


def _default_file() -> Path:
    return Path("~/.kube/config").expanduser()


def _in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


class Api:
    """`name` is the context's, and `namespace` the one that it works in."""

    def __init__(self, kubeconfig: Path | str | None, context: str | None) -> None:
        try:
            from kubernetes import client
        except ImportError:
            raise YourturnError(
                "Reading a live cluster needs `pip install 'yourturn[kubernetes]'`. "
                "Or give the output of `kubectl get nodes,pods -A -o json` with --from."
            ) from None
        self._settings = client.Configuration()
        files = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
        try:
            if not files and not context and not _default_file().exists() and _in_pod():
                self._load_in_cluster()
            else:
                files = files or str(_default_file())
                self._load_kubeconfig(files, context)
            self._pool = client.ApiClient(self._settings).rest_client.pool_manager
        except YourturnError:
            raise
        except Exception as error:  # The loader passes on whatever YAML, files and sign-in plugins raise.
            # A YAML error quotes its line, which may hold a token.
            why = getattr(error, "problem", None) or error
            raise YourturnError(f"Cannot use {files or 'the service account of this pod'}: {why}") from None

    def _load_in_cluster(self) -> None:
        from kubernetes import config

        config.load_incluster_config(self._settings)  # type: ignore[no-untyped-call]
        self.name, self.namespace = "in-cluster", _OWN_NAMESPACE.read_text().strip()

    def _load_kubeconfig(self, files: str, context: str | None) -> None:
        from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

        if not any(Path(file).expanduser().is_file() for file in files.split(os.pathsep)):
            raise YourturnError(f"There is no kubeconfig at {files}. Name one with --kubeconfig.")
        merged = KubeConfigMerger(files).config  # type: ignore[no-untyped-call]
        names = [entry["name"] for entry in merged["contexts"]]
        if not names:
            raise YourturnError(f"Cannot use {files}: it has no contexts. Is it a kubeconfig?")
        if (context or merged.safe_get("current-context")) not in names:
            wanted = f"no context {context!r}" if context else "no current context"
            raise YourturnError(f"{files} has {wanted}. Give --context one of: {', '.join(names)}.")
        loader = KubeConfigLoader(merged, context, config_base_path=None)  # type: ignore[no-untyped-call]
        loader.load_and_set(self._settings)  # type: ignore[no-untyped-call]
        self.name = loader.current_context["name"]
        self.namespace = loader.current_context["context"].get("namespace") or "default"

    def get(self, path: str, query: dict[str, str] | None = None) -> bytes:
        import urllib3

        headers = {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": "yourturn-doctor"}
        for entry in self._settings.auth_settings().values():
            headers[entry["key"]] = entry["value"]  # type: ignore[index]
        try:
            reply = self._pool.request(
                "GET",
                self._settings.host.rstrip("/") + path,
                fields=query,
                headers=headers,
                redirect=False,
                timeout=urllib3.Timeout(connect=5, read=70),
                retries=urllib3.Retry(
                    5, connect=0, read=1, other=0, status_forcelist=[429], raise_on_status=False
                ),
            )
        except urllib3.exceptions.HTTPError as error:
            why = getattr(error, "reason", None) or error
            raise YourturnError(
                f"The cluster {self.name} does not answer: {why}. See whether `kubectl get nodes` works."
            ) from None
        if reply.status == 401:
            raise YourturnError(f"The cluster {self.name} refused the credentials. Sign in to it again.")
        if reply.status != 200:
            raise Declined(reply.status, reply.data)
        return bytes(reply.data)
