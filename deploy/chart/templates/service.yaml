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
{{- end }}
