{{- range $pipeline, $settings := .Values.pipelines }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "alluvium.pipelineName" (list $ $pipeline) }}
  labels: {{- include "alluvium.labels" (list $ "pipeline") | nindent 4 }}
data:
  {{ $pipeline }}.sql: {{ toJson $settings.sql }}
{{- end }}
