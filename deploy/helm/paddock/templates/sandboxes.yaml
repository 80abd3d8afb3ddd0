{{- $namespace := include "paddock.sandboxes" . -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    {{- include "paddock.labels" . | nindent 4 }}
    # No lower level lets an init container have NET_ADMIN. admission.yaml takes the rest back.
    pod-security.kubernetes.io/enforce: privileged
---
# A second line: each pod has a firewall of its own, and the server reaches it through the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: {{ quote $namespace }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
