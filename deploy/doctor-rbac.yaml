# All that `yourturn doctor` needs: it only lists, and never reads Secrets or ConfigMaps.
#   kubectl apply -f deploy/doctor-rbac.yaml
#   kubectl create clusterrolebinding yourturn-doctor --clusterrole yourturn-doctor --user NAME
# For a pod, bind it with --serviceaccount NAMESPACE:NAME.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yourturn-doctor
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, events, resourcequotas, persistentvolumeclaims, persistentvolumes]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, resourceclaimtemplates]
    verbs: [list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list]
