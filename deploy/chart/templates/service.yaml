{{- if eq .Values.mode "cluster" }}
# Any catalog will do, since a standby relays. The workers need no Service: each tells the catalog its pod's address.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "alluvium.name" . }}
  labels: {{- include "alluvium.labels" (list . "catalog") | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "alluvium.selector" (list . "catalog") | nindent 4 }}
  ports:
    - {name: api, port: 7410, targetPort: api}
{{- if .Values.postgresPort }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "alluvium.name" . }}-postgres
  labels: {{- include "alluvium.labels" (list . "transform") | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  # A request to cancel comes on a connection of its own, and must reach the pod that runs the query.
  sessionAffinity: ClientIP
  selector: {{- include "alluvium.selector" (list . "transform") | nindent 4 }}
  ports:
    - {name: postgres, port: {{ int .Values.postgresPort }}, targetPort: postgres}
{{- end }}
{{- end }}
