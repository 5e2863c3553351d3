{{- range list "Application" "ApplicationSet" "AppProject" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower . }}s.argoproj.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: {{ . }}, plural: {{ lower . }}s}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      {{- if eq . "ApplicationSet" }}
      subresources: {status: {}}
      {{- end }}
{{- end }}
