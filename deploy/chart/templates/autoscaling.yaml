{{- if eq .Values.mode "cluster" }}
{{- range $service := list "ingest" "transform" "merge" }}
{{- $sizes := get $.Values $service }}
{{- if $sizes.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "alluvium.name" $ }}-{{ $service }}
  labels: {{- include "alluvium.labels" (list $ $service) | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "alluvium.name" $ }}-{{ $service }}
  minReplicas: {{ int $sizes.replicas }}
  maxReplicas: {{ int $sizes.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int $sizes.autoscaling.cpuPercent }}}
  # Batches come in bursts, and a replica that goes takes its caches with it.
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
{{- end }}
{{- end }}
{{- end }}
