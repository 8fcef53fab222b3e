# It has no rights in Kubernetes. It is there for a cloud role to be bound to.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "alluvium.name" . }}
  labels: {{- include "alluvium.labels" (list . "account") | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
