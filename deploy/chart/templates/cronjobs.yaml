{{- if eq .Values.mode "cronjob" }}
{{- if not .Values.pipelines }}
{{- fail "mode cronjob has nothing to run: add --set-file pipelines.NAME.sql=FILE and a pipelines.NAME.schedule" }}
{{- end }}
{{- if .Values.python.enabled }}
{{- fail "mode cronjob runs only SQL: python.enabled is for mode cluster" }}
{{- end }}
{{- range $pipeline, $settings := .Values.pipelines }}
{{- $name := include "alluvium.pipelineName" (list $ $pipeline) }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  labels: {{- include "alluvium.labels" (list $ "run") | nindent 4 }}
spec:
  schedule: {{ required (printf "mode cronjob needs pipelines.%s.schedule, such as \"0 * * * *\"" $pipeline) $settings.schedule | quote }}
  timeZone: {{ $settings.timeZone | default "UTC" | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: {{ int $.Values.job.retries }}
      activeDeadlineSeconds: {{ int $.Values.job.deadlineSeconds }}
      {{- include "alluvium.failurePolicy" $ | nindent 6 }}
      template:
        metadata:
          labels: {{- include "alluvium.labels" (list $ "run") | nindent 12 }}
          annotations: {{ toJson $.Values.podAnnotations }}
        spec:
          {{- include "alluvium.pod" $ | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: run
              {{- include "alluvium.container" $ | nindent 14 }}
              args:
                - run
                - /pipeline/{{ $pipeline }}.sql
                - --name={{ $pipeline }}
                {{- include "alluvium.parameters" $settings | indent 16 }}
              {{- /* The catalog's database goes with the pod. Where each flow stands is in the lake. */}}
              {{- include "alluvium.process" (list $ "job" (dict "ALLUVIUM_CATALOG_DIR" "/tmp/catalog")) | nindent 14 }}
              volumeMounts:
                - {name: spill, mountPath: /tmp}
                - {name: pipeline, mountPath: /pipeline, readOnly: true}
                {{- include "alluvium.scopeMounts" $ | indent 16 }}
                {{- include "alluvium.otlpMount" $ | indent 16 }}
          volumes:
            - name: spill
              emptyDir: {sizeLimit: {{ quote $.Values.job.spill }}}
            - name: pipeline
              configMap: {name: {{ $name }}}
            {{- include "alluvium.scopeVolumes" $ | indent 12 }}
            {{- include "alluvium.otlpVolume" $ | indent 12 }}
{{- end }}
{{- end }}
