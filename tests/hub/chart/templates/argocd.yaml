{{- $configs := .Values.configs }}
{{- $hosts := dict "ssh_known_hosts" $configs.ssh.extraHosts }}
{{- range $name, $data := dict "cm" (omit $configs.cm "annotations") "rbac-cm" dict "ssh-known-hosts-cm" $hosts "tls-certs-cm" $configs.tls.certificates }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-{{ $name }}
  labels: {app.kubernetes.io/part-of: argocd}
  {{- if eq $name "cm" }}
  annotations: {{ toJson $configs.cm.annotations }}
  {{- end }}
data: {{ toJson $data }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: argocd-secret
  labels: {app.kubernetes.io/part-of: argocd}
stringData: {server.secretkey: only-for-tests}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
  labels: {app.kubernetes.io/name: argocd-repo-server}
spec:
  # Helm does not wait for a paused Deployment, and no kubelet would ever run this one.
  paused: true
  selector:
    matchLabels: {app.kubernetes.io/name: argocd-repo-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: argocd-repo-server}
    spec:
      initContainers: {{ toJson .Values.repoServer.initContainers }}
      volumes: {{ toJson .Values.repoServer.volumes }}
      containers:
        - name: repo-server
          image: argocd
          env: {{ toJson .Values.repoServer.env }}
          volumeMounts: {{ toJson .Values.repoServer.volumeMounts }}
