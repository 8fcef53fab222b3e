{{- if and (eq .Values.mode "cluster") (not .Values.tokensSecret) }}
{{- $name := include "alluvium.tokensSecret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $file := "" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "alluvium.labels" (list . "tokens") | nindent 4 }}
data:
  {{- range $role := list "reader" "writer" "admin" "worker" }}
  {{- $token := get $kept $role | b64dec | default (randAlphaNum 40) }}
  {{- $file = printf "%s%s %s\n" $file $role $token }}
  {{ $role }}: {{ b64enc $token | quote }}
  {{- end }}
  tokens: {{ b64enc $file | quote }}
{{- end }}
