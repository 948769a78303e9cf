"""A seeded random cluster, and pods to place on it, as manifests. Small pools of names make rules collide."""

import random

GPU, DRIVER = "nvidia.com/gpu", "gpu.example.com"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NAMESPACES = {"fit-a": {"team": "red"}, "fit-b": {"team": "blue"}}
NODE_LABELS = {ZONE: ["a", "b", "c"], "model": ["a100", "h100"], "vram": ["24", "40", "80"]}
POD_LABELS = {"app": ["web", "db", "train"], "rev": ["1", "2"]}
TAINTS = [
    {"key": "gpu", "effect": "NoSchedule"},
    {"key": "team", "value": "red", "effect": "NoSchedule"},
    {"key": "team", "value": "blue", "effect": "NoExecute"},
    {"key": "spot", "effect": "PreferNoSchedule"},
]
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
ATTRIBUTES, MEMORY = f"device.attributes['{DRIVER}']", f"device.capacity['{DRIVER}'].memory"
SELECTORS = [
    f"{ATTRIBUTES}.model == 'h100'",
    f"{ATTRIBUTES}.model.lowerAscii().matches('^a1.*') || {ATTRIBUTES}.numa > 0",
    f"{MEMORY}.compareTo(quantity('40Gi')) >= 0 && !({ATTRIBUTES}.numa in [1, 2])",
    f"cel.bind(g, {ATTRIBUTES}, has(g.cuda) && g.cuda.isGreaterThan(semver('8.9.0')))",
]


def thing(kind, name, namespace=None, labels=None, **body):
    return {"kind": kind, "metadata": {"name": name, "namespace": namespace, "labels": labels or {}}, **body}


def on_nodes(key, *values):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]}


class RandomCluster(random.Random):
    def __init__(self, seed, scheduler):
        super().__init__(seed)
        self.scheduler = scheduler
        self.names = [f"node-{n}" for n in range(self.randint(6, 10))]
        self.nodes = [self.node(name) for name in self.names]
        self.classes = list(self.make_classes())
        self.volumes, self.claims = [], []
        self.claim_names = {namespace: list(self.make_storage(namespace)) for namespace in NAMESPACES}
        self.devices = list(self.make_devices())
        self.residents = [self.resident(f"resident-{n}") for n in range(2 * len(self.names))]

    def chance(self, odds):
        return self.random() < odds

    def some(self, items, most=2):
        return self.sample(list(items), self.randint(1, min(most, len(items))))

    def maybe(self, odds, **makers):
        """Each field with these odds."""
        return {field: make() for field, make in makers.items() if self.chance(odds)}

    def labels(self, pools):
        return {key: self.choice(values) for key, values in pools.items() if self.chance(0.87)}

    def node(self, name):
        offers = {"cpu": self.choice(["3500m", "8", "16"]), "memory": self.choice(["9G", "16Gi", "32Gi"])}
        offers |= {
            "pods": self.choice("3999"),
            GPU: self.choice("02488"),
            "ephemeral-storage": self.choice(["1Gi", "9Gi"]),
        }
        cordoned = self.chance(0.1)
        taints = [taint for taint in TAINTS if self.chance(0.1)] + [CORDON] * cordoned
        spec, status = (
            {"unschedulable": cordoned, "taints": taints},
            {"capacity": offers, "allocatable": offers},
        )
        return thing("Node", name, labels=self.labels(NODE_LABELS) | {HOST: name}, spec=spec, status=status)

    def make_classes(self):
        late = {"volumeBindingMode": "WaitForFirstConsumer"}
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": self.some("abc")}]}]
        yield thing("StorageClass", "now", provisioner="example.com/disk")
        yield thing("StorageClass", "zonal", provisioner="example.com/disk", allowedTopologies=zones, **late)
        yield thing("StorageClass", "local", provisioner="kubernetes.io/no-provisioner", **late)
        scheduling = {"nodeSelector": {"vram": "80"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]}
        yield thing("RuntimeClass", "heavy", handler="heavy", overhead={"podFixed": {"cpu": "1500m"}})
        yield thing("RuntimeClass", "picky", handler="picky", scheduling=scheduling)
        for value in range(3):
            yield thing("PriorityClass", f"level-{value}", value=value, preemptionPolicy="Never")
        yield thing(
            "DeviceClass",
            "gpu",
            spec={"selectors": [{"cel": {"expression": f"device.driver == '{DRIVER}'"}}]},
        )

    def make_storage(self, namespace):
        def volume(name, storage_class, size="1Gi", mode="ReadWriteOnce", labels=None, **more):
            spec = {
                "capacity": {"storage": size},
                "accessModes": [mode],
                "hostPath": {"path": "/data"},
                **more,
            }
            self.volumes.append(
                thing(
                    "PersistentVolume",
                    f"{namespace}-{name}",
                    None,
                    labels,
                    spec=spec | {"storageClassName": storage_class},
                )
            )
            return f"{namespace}-{name}"

        def claim(name, storage_class, size="1Gi", mode="ReadWriteOnce", **more):
            spec = {"storageClassName": storage_class, "accessModes": [mode], **more}
            spec["resources"] = {"requests": {"storage": size}}
            self.claims.append(thing("PersistentVolumeClaim", name, namespace, spec=spec))
            return name

        for n in range(3):
            affinity = {"required": on_nodes(HOST, *self.some(self.names, 3))}
            volume(
                f"spare-{n}",
                "local",
                self.choice(["1Gi", "5Gi"]),
                labels={"disk": self.choice("xy")},
                nodeAffinity=affinity,
            )
        tied = volume("tied", "tied", nodeAffinity={"required": on_nodes(ZONE, *self.some("abc"))})
        yield claim("tied", "tied", volumeName=tied)
        zoned = volume("zoned", "zoned", labels={ZONE: "__".join(self.some("abc"))})
        yield claim("zoned", "zoned", volumeName=zoned)
        sole = volume("sole", "sole", mode="ReadWriteOncePod")
        yield claim("sole", "sole", mode="ReadWriteOncePod", volumeName=sole)
        yield claim("zonal", "zonal")
        yield claim("small", "local", **self.maybe(0.5, selector=lambda: {"matchLabels": {"disk": "x"}}))
        yield claim("large", "local", "4Gi")
        yield self.choice([claim("unbound", "now"), claim("classless", "gone"), "missing"])

    def make_devices(self):
        def device(n):
            attributes = {"model": {"string": self.choice(["a100", "h100"])}, "numa": {"int": n % 2}}
            attributes |= self.maybe(0.7, cuda=lambda: {"version": self.choice(["8.0.0", "9.0.0", "10.0.0"])})
            memory = {"memory": {"value": self.choice(["24Gi", "80Gi"])}}
            return {"name": f"gpu-{n}", "attributes": attributes, "capacity": memory}

        served = self.sample(self.names, len(self.names) - 2)
        for node in served:
            for generation in range(self.choice([1, 1, 2])):
                pool = {"name": node, "generation": generation, "resourceSliceCount": 1}
                spec = {"driver": DRIVER, "nodeName": node, "pool": pool}
                spec["devices"] = [device(n) for n in range(self.randint(1, 4))]
                yield thing("ResourceSlice", f"{node}-{generation}", spec=spec)
        for namespace, node in zip(NAMESPACES, served, strict=False):
            spec = {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu"}}]}}
            results = [{"request": "r", "driver": DRIVER, "pool": node, "device": "gpu-0"}]
            status = {"allocation": {"devices": {"results": results}, "nodeSelector": on_nodes(HOST, node)}}
            status["reservedFor"] = [
                {"apiGroup": "example.com", "resource": "users", "name": "u", "uid": "u"}
            ]
            yield thing("ResourceClaim", "held", namespace, spec=spec, status=status)
            yield thing("ResourceClaim", "open", namespace, spec=self.device_requests())
            for n in range(4):
                yield thing(
                    "ResourceClaimTemplate", f"template-{n}", namespace, spec={"spec": self.device_requests()}
                )

    def device_requests(self):
        def way():
            number = {"allocationMode": "All"} if self.chance(0.15) else {"count": self.choice([1, 1, 2])}
            selectors = self.maybe(0.5, selectors=lambda: [{"cel": {"expression": self.choice(SELECTORS)}}])
            return {"deviceClassName": "gpu" if self.chance(0.97) else "gone", **number, **selectors}

        def request(name):
            if self.chance(0.25):
                return {"name": name, "firstAvailable": [{"name": n, **way()} for n in "ab"]}
            return {"name": name, "exactly": way()}

        rule = self.maybe(
            0.4, constraints=lambda: [{"matchAttribute": f"{DRIVER}/{self.choice(['numa', 'cuda'])}"}]
        )
        return {"devices": {"requests": [request(name) for name in self.some("rs")], **rule}}

    def requirement(self, pools, *more_operators):
        key, operator = (
            self.choice(list(pools)),
            self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist", *more_operators]),
        )
        if operator in ("Gt", "Lt"):
            return {"key": "vram", "operator": operator, "values": ["40"]}
        return {"key": key, "operator": operator, "values": self.some(pools[key]) if "In" in operator else []}

    def node_term(self):
        if self.chance(0.2):
            operator = self.choice(["In", "NotIn"])
            return {
                "matchFields": [
                    {"key": "metadata.name", "operator": operator, "values": self.some(self.names, 1)}
                ]
            }
        return {"matchExpressions": [self.requirement(NODE_LABELS, "Gt", "Lt") for _ in self.some("ab")]}

    def pod_term(self, label_keys):
        apps = {"app": [*POD_LABELS["app"], "new"]}
        by_label = {"matchLabels": {"app": self.choice(apps["app"])}}
        selector = self.choice(
            [*[by_label] * 5, *[{"matchExpressions": [self.requirement(apps)]}] * 3, {}, None]
        )
        keys = {self.choice(label_keys): ["rev"]} if selector and self.chance(0.3) else {}
        return {"topologyKey": self.choice([HOST, HOST, ZONE, "model"]), "labelSelector": selector, **keys}

    def pod_terms(self):
        def scope():
            teams = [{}, {"matchLabels": {"team": "red"}}]
            return self.maybe(
                0.25, namespaces=lambda: self.some(NAMESPACES), namespaceSelector=lambda: self.choice(teams)
            )

        count = self.choice([1, 1, 2])
        return {
            REQUIRED: [self.pod_term(["matchLabelKeys", "mismatchLabelKeys"]) | scope() for _ in range(count)]
        }

    def spread(self, key):
        policies = self.maybe(0.5, nodeAffinityPolicy=lambda: "Ignore", nodeTaintsPolicy=lambda: "Honor")
        hard = {
            "whenUnsatisfiable": "DoNotSchedule",
            **self.maybe(0.3, minDomains=lambda: self.randint(2, 4)),
        }
        force = hard if self.chance(0.9) else {"whenUnsatisfiable": "ScheduleAnyway"}
        skew = {"topologyKey": key, "maxSkew": self.choice([1, 1, 2])}
        return self.pod_term(["matchLabelKeys"]) | skew | policies | force

    def container(self, name, **more):
        asked = self.maybe(
            0.6,
            cpu=lambda: self.choice(["250m", "0.5", "1", "2"]),
            memory=lambda: self.choice(["512Mi", "1e9", "3Gi"]),
        )
        asked |= {"ephemeral-storage": "1.5Gi"} if self.chance(0.05) else {}
        cards = {GPU: self.choice("1124")} if self.chance(0.25) else {}
        resources = {"limits": asked | cards} if self.chance(0.3) else {"requests": asked, "limits": cards}
        return {"name": name, "image": "none", "resources": resources, **more}

    def pod(self, name, port_odds):
        namespace = self.choice(["fit-a", "fit-a", "fit-b"])
        starters = [
            self.container(f"init-{n}", **self.maybe(0.5, restartPolicy=lambda: "Always"))
            for n in range(self.choice([0, 0, 0, 1, 2]))
        ]
        spec = {"containers": [self.container(n) for n in self.some("ab")], "initContainers": starters}
        if self.chance(port_odds):
            port = {"containerPort": 80, "hostPort": 80, "protocol": self.choice(["TCP", "TCP", "UDP"])}
            port |= self.maybe(0.4, hostIP=lambda: self.choice(["127.0.0.1", "127.0.0.2"]))
            self.choice(spec["containers"] + starters)["ports"] = [port]
        elif self.chance(0.03):
            spec["hostNetwork"], spec["containers"][0]["ports"] = True, [{"containerPort": 80}]
        if self.chance(0.06):
            spec["resources"] = {self.choice(["requests", "limits"]): {"cpu": "8", "memory": "13Gi"}}
        return thing("Pod", name, namespace, self.labels(POD_LABELS), spec=spec)

    def resident(self, name):
        pod = self.pod(name, port_odds=0.3)
        spec = pod["spec"]
        spec |= {"nodeName": self.choice(self.names), "tolerations": [{"operator": "Exists"}]}
        spec |= self.maybe(
            0.12,
            affinity=lambda: {"podAntiAffinity": self.pod_terms()},
            volumes=lambda: self.mounts(["sole"]),
        )
        if self.chance(0.1):
            pod["status"] = {"phase": self.choice(["Succeeded", "Failed"])}
        elif self.chance(0.2):
            held = {"resources": {"requests": {"cpu": "3"}}, "allocatedResources": {"memory": "4Gi"}}
            refused = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}] * self.chance(
                0.5
            )
            statuses = [{"name": spec["containers"][0]["name"], **held}]
            pod["status"] = {"phase": "Running", "containerStatuses": statuses, "conditions": refused}
        return pod

    def mounts(self, claims):
        return [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]

    def toleration(self):
        taint = self.choice([*TAINTS, CORDON])
        return self.choice(
            [
                taint,
                taint | {"effect": ""},
                {"key": taint["key"], "operator": "Exists"},
                {"operator": "Exists"},
            ]
        )

    def device_claim(self, name):
        if self.chance(0.3):
            return {
                "name": name,
                "resourceClaimName": self.choice(["held", "open"]) if name == "a" else "missing",
            }
        return {"name": name, "resourceClaimTemplateName": f"template-{self.randrange(4)}"}

    def waiting(self, name):
        pod, level = self.pod(name, port_odds=0.2), self.randrange(3)
        spec, claims = pod["spec"], self.claim_names[pod["metadata"]["namespace"]]
        spec |= {"schedulerName": self.scheduler, "priorityClassName": f"level-{level}", "priority": level}
        spec |= self.maybe(0.5, tolerations=lambda: [self.toleration() for _ in self.some("ab")])
        spec |= self.maybe(
            0.22,
            volumes=lambda: self.mounts(self.some(claims)),
            resourceClaims=lambda: [self.device_claim(name) for name in self.choice(["a", "a", "a", "ab"])],
            topologySpreadConstraints=lambda: [self.spread(key) for key in self.some([HOST, ZONE, "model"])],
        )
        spec |= self.maybe(
            0.12,
            nodeSelector=lambda: self.labels({"model": NODE_LABELS["model"]}),
            runtimeClassName=lambda: self.choice(["heavy", "picky"]),
        )
        spec["affinity"] = self.maybe(
            0.2,
            nodeAffinity=lambda: {
                REQUIRED: {"nodeSelectorTerms": [self.node_term() for _ in self.some("ab")]}
            },
            podAffinity=self.pod_terms,
            podAntiAffinity=self.pod_terms,
        )
        if spec["affinity"].get("podAffinity") and self.chance(0.3):
            pod["metadata"]["labels"]["app"] = "new"
            spec["affinity"]["podAffinity"][REQUIRED][0]["labelSelector"] = {"matchLabels": {"app": "new"}}
        if self.chance(0.06):
            pod["status"] = {"nominatedNodeName": self.choice(self.names)}
        return pod
