# kube-green puts workloads to sleep. A deploy would wake them, or fail with a 409.
apiVersion: fieldwarden.io/v1
kind: Policy
hold:
  - name: kube-green-counts
    resources: [deployments.apps, statefulsets.apps]
    fields: [spec.replicas]
    for: [{managers: [kube-green]}]
  - name: kube-green-jobs
    resources: [cronjobs.batch]
    fields: [spec.suspend]
    for: [{managers: [kube-green]}]
