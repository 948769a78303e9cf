"""Short ways to write Kubernetes objects, as plain dicts."""

GPU, PRODUCT, HOST = "nvidia.com/gpu", "nvidia.com/gpu.product", "kubernetes.io/hostname"
GPU_TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}


def thing(kind, name, namespace="default", labels=None, **rest):
    metadata = {"name": name, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
    return {"kind": kind, "metadata": metadata, **rest}


def node(name, gpus=1, product="T4", labels=None, offers=None, healthy=None, **spec):
    size = (
        {"cpu": "32", "memory": "128Gi", "pods": "110"} | ({GPU: str(gpus)} if gpus else {}) | (offers or {})
    )
    status = {"capacity": size, "allocatable": size | ({} if healthy is None else {GPU: str(healthy)})}
    labels = {HOST: name} | ({PRODUCT: product} if product else {}) | (labels or {})
    return thing("Node", name, None, labels, spec=spec, status=status)


def container(name="main", gpus=1, resource=GPU, cpu="1"):
    limits = {resource: str(gpus)} if gpus else {}
    return {"name": name, "image": "example", "resources": {"limits": limits, "requests": {"cpu": cpu}}}


def spec(gpus=1, resource=GPU, cpu="1", **extra):
    return {"containers": [container("main", gpus, resource, cpu)], **extra}


def pod(name, *size, labels=None, namespace="default", **extra):
    return thing("Pod", name, namespace, labels, spec=spec(*size, **extra))


def job(name, *size, namespace="default", suspend=False, **extra):
    template = {"spec": spec(*size, restartPolicy="Never", **extra)}
    return thing("Job", name, namespace, spec={"suspend": suspend, "template": template})


def controller(kind, name, *size, namespace="default", **extra):
    """A Deployment, StatefulSet or DaemonSet, with one replica."""
    template = {"metadata": {"labels": {"app": name}}, "spec": spec(*size, **extra)}
    return thing(
        kind, name, namespace, spec={"selector": {"matchLabels": {"app": name}}, "template": template}
    )


def quota(gpus, used=0, namespace="default", **extra):
    hard = {f"requests.{GPU}": str(gpus)}
    status = {"hard": hard, "used": {f"requests.{GPU}": str(used)}}
    return thing("ResourceQuota", "gpus", namespace, spec={"hard": hard, **extra}, status=status)


def claim(name, **extra):
    asks = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return thing("PersistentVolumeClaim", name, spec=asks | extra)


def mounting(name):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}}]
