# One spoke for OpenTofu: the same five objects. The benchmark uses it as a module.
terraform {
  required_providers {
    kubernetes = {
      source                = "registry.terraform.io/hashicorp/kubernetes"
      configuration_aliases = [kubernetes.hub]
    }
  }
}

variable "key" {}
variable "name" {}
variable "namespace" {}
variable "server" {}
variable "ca_data" {}

locals {
  labels = { "app.kubernetes.io/managed-by" = "hubspoke" }
}

resource "kubernetes_service_account_v1" "hub" {
  metadata {
    name      = var.name
    namespace = "kube-system"
    labels    = local.labels
  }
}

resource "kubernetes_cluster_role_v1" "hub" {
  metadata {
    name   = var.name
    labels = local.labels
  }
  rule {
    api_groups = ["*"]
    resources  = ["*"]
    verbs      = ["*"]
  }
  rule {
    non_resource_urls = ["*"]
    verbs             = ["*"]
  }
}

resource "kubernetes_cluster_role_binding_v1" "hub" {
  metadata {
    name   = var.name
    labels = local.labels
  }
  role_ref {
    api_group = "rbac.authorization.k8s.io"
    kind      = "ClusterRole"
    name      = kubernetes_cluster_role_v1.hub.metadata[0].name
  }
  subject {
    kind      = "ServiceAccount"
    name      = kubernetes_service_account_v1.hub.metadata[0].name
    namespace = "kube-system"
  }
}

resource "kubernetes_secret_v1" "token" {
  type = "kubernetes.io/service-account-token"
  metadata {
    generate_name = "${var.name}-"
    namespace     = "kube-system"
    labels        = local.labels
    annotations   = { "kubernetes.io/service-account.name" = kubernetes_service_account_v1.hub.metadata[0].name }
  }
}

resource "kubernetes_secret_v1" "cluster" {
  provider   = kubernetes.hub
  depends_on = [kubernetes_cluster_role_binding_v1.hub]
  metadata {
    name      = "cluster-${var.key}"
    namespace = var.namespace
    labels    = { "argocd.argoproj.io/secret-type" = "cluster" }
  }
  data = {
    name   = var.key
    server = var.server
    config = jsonencode({
      bearerToken     = kubernetes_secret_v1.token.data["token"]
      tlsClientConfig = { caData = var.ca_data }
    })
  }
}
