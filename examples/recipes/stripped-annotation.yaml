# An operator writes its objects whole, and so strips the annotation that another controller has added, which adds it again.
# Put in your own resources, annotation and two managers.
apiVersion: fieldwarden.io/v1
kind: Policy
hold:
  - name: stripped-annotation
    resources: [services]
    fields: ['metadata.annotations["dns.example.com/target"]']
    for: [{managers: [dns-controller]}]
    against: [my-operator]
