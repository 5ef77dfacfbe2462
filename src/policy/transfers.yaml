# Hand-overs that well-known controllers make on purpose, in the format of controllerRefs.transfers.
# Each names the function that makes it. Accounts are in each project's default namespace, since anyone
# can make an account of that name in their own.

# kubernetes/kubernetes: updateClaimOwnerRefForSetAndPod.
- resources: [persistentvolumeclaims]
  from: StatefulSet.apps
  to: Pod
  by: &statefulset
    - serviceAccounts: [kube-system/statefulset-controller]
- resources: [persistentvolumeclaims]
  from: Pod
  to: StatefulSet.apps
  by: *statefulset

# kubernetes-sigs/cluster-api: adoptOwnedSecrets, ensureCertificatesOwnerRef, adoptKubeconfigSecret.
- resources: [secrets]
  from: "*"
  to: KubeadmControlPlane.controlplane.cluster.x-k8s.io
  by:
    - serviceAccounts: [capi-kubeadm-control-plane-system/capi-kubeadm-control-plane-manager]
# ensureBootstrapSecretOwnersRef.
- resources: [secrets]
  from: "*"
  to: KubeadmConfig.bootstrap.cluster.x-k8s.io
  by:
    - serviceAccounts: [capi-kubeadm-bootstrap-system/capi-kubeadm-bootstrap-manager]
# startMoveMachines.
- resources: [machines.cluster.x-k8s.io]
  from: MachineSet.cluster.x-k8s.io
  to: MachineSet.cluster.x-k8s.io
  by:
    - serviceAccounts: [capi-system/capi-manager]

# crossplane/crossplane: the runtime hooks Pre and Post and ensureClientCertificate move runtime objects
# between a package and its revisions; ReleaseObjects lets go of a revision's contents.
- resources:
    - secrets
    - services
    - serviceaccounts
    - deployments.apps
    - customresourcedefinitions.apiextensions.k8s.io
    - mutatingwebhookconfigurations.admissionregistration.k8s.io
    - validatingwebhookconfigurations.admissionregistration.k8s.io
    - compositeresourcedefinitions.apiextensions.crossplane.io
    - compositions.apiextensions.crossplane.io
    - managedresourcedefinitions.apiextensions.crossplane.io
  from: "*.pkg.crossplane.io"
  to: "*.pkg.crossplane.io"
  by:
    - serviceAccounts: [crossplane-system/crossplane]

# kubevirt/containerized-data-importer before 1.62: detachPvcDeleteDv.
- resources: [persistentvolumeclaims]
  from: DataVolume.cdi.kubevirt.io
  to: "*"
  by:
    - serviceAccounts: [cdi/cdi-sa]
# kubevirt/kubevirt: updatePVCPopulatedForAnnotation, removePVCOwnerReferences and
# claimInstancetypeControllerRevisionOwnership.
- resources: [persistentvolumeclaims, controllerrevisions.apps, datavolumes.cdi.kubevirt.io]
  from: "*.kubevirt.io"
  to: "*.kubevirt.io"
  by:
    - serviceAccounts: [kubevirt/kubevirt-controller]

# fluxcd/flagger: CreatePrimaryConfigs makes the Canary that was promoted last the controller of a shared
# ConfigMap or Secret. Flagger is installed beside its mesh or ingress; these are the namespaces in its guides.
- resources: [configmaps, secrets]
  from: Canary.flagger.app
  to: Canary.flagger.app
  by:
    - serviceAccounts:
        [flagger-system/flagger, flagger/flagger, apisix/flagger, appmesh-system/flagger, gloo-system/flagger,
         ingress-nginx/flagger, istio-system/flagger, kong-mesh-system/flagger, kuma-system/flagger, linkerd/flagger,
         projectcontour/flagger, traefik/flagger]
