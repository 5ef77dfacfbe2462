variable "image" { type = string }
variable "namespace" { type = string }
variable "chart" { type = string }

locals {
  manifests = { for name in ["computed", "ignored"] : name => {
    apiVersion = "apps/v1"
    kind       = "Deployment"
    metadata   = { name = name, namespace = var.namespace }
    spec = {
      replicas = 2
      selector = { matchLabels = { app = name } }
      template = {
        metadata = { labels = { app = name } }
        spec     = { containers = [{ name = "app", image = var.image }] }
      }
    }
  } }
}

resource "helm_release" "web" {
  name      = "web"
  namespace = var.namespace
  chart     = var.chart
  wait      = false
  set       = [{ name = "image", value = var.image }]
}

resource "kubernetes_manifest" "computed" {
  manifest = local.manifests.computed
  computed_fields = ["metadata.labels", "metadata.annotations", "spec.replicas"]
}

# What does not help.
resource "kubernetes_manifest" "ignored" {
  manifest = local.manifests.ignored
  lifecycle { ignore_changes = [manifest.spec.replicas] }
}

resource "kubernetes_deployment_v1" "typed" {
  wait_for_rollout = false
  metadata {
    name      = "typed"
    namespace = var.namespace
  }
  spec {
    replicas = 2
    selector { match_labels = { app = "typed" } }
    template {
      metadata { labels = { app = "typed" } }
      spec {
        container {
          name  = "app"
          image = var.image
        }
      }
    }
  }
  lifecycle { ignore_changes = [spec[0].replicas] }
}
