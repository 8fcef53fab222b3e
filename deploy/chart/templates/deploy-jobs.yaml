{{- if eq .Values.mode "cluster" }}
{{- range $pipeline, $settings := .Values.pipelines }}
{{- $name := include "alluvium.pipelineName" (list $ $pipeline) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-deploy
  labels: {{- include "alluvium.labels" (list $ "deploy") | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 4
  activeDeadlineSeconds: 900
  {{- include "alluvium.failurePolicy" $ | nindent 2 }}
  template:
    metadata:
      labels: {{- include "alluvium.labels" (list $ "deploy") | nindent 8 }}
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      {{- include "alluvium.pod" $ | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: deploy
          {{- include "alluvium.container" $ | nindent 10 }}
          command:
            - sh
            - -ec
            - |
              until alluvium ready; do sleep 2; done
              {{- if $settings.schedule }}
              alluvium deploy "$@"
              alluvium schedule "$PIPELINE" "$SCHEDULE" --time-zone "$TIME_ZONE"
              {{- else }}
              alluvium deploy "$@" --continuous
              alluvium schedule "$PIPELINE" --clear
              {{- end }}
            - deploy
          args:
            - /pipeline/{{ $pipeline }}.sql
            - --name={{ $pipeline }}
            {{- include "alluvium.parameters" $settings | indent 12 }}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 256Mi}
          env:
            - {name: PIPELINE, value: {{ quote $pipeline }}}
            {{- with $settings.schedule }}
            - {name: SCHEDULE, value: {{ include "alluvium.literal" . }}}
            - {name: TIME_ZONE, value: {{ include "alluvium.literal" ($settings.timeZone | default "UTC") }}}
            {{- end }}
            - {name: ALLUVIUM_SERVER, value: {{ include "alluvium.url" $ | quote }}}
            - name: ALLUVIUM_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "alluvium.tokensSecret" $ | quote }}, key: admin}
            {{- if $.Values.tlsSecret }}
            - {name: ALLUVIUM_TLS_CA, value: /etc/alluvium/tls/ca.crt}
            {{- end }}
          volumeMounts:
            - {name: pipeline, mountPath: /pipeline, readOnly: true}
            {{- if $.Values.tlsSecret }}
            - {name: tls, mountPath: /etc/alluvium/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: pipeline
          configMap: {name: {{ $name }}}
        {{- with $.Values.tlsSecret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
{{- end }}
{{- end }}
