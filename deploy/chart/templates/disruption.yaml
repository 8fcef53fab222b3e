{{- if eq .Values.mode "cluster" }}
{{- range $service := list "catalog" "ingest" "transform" "merge" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "alluvium.name" $ }}-{{ $service }}
  labels: {{- include "alluvium.labels" (list $ $service) | nindent 4 }}
spec:
  maxUnavailable: 1
  # No pod is ready while PostgreSQL is down, and that must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "alluvium.selector" (list $ $service) | nindent 6 }}
{{- end }}
{{- end }}
