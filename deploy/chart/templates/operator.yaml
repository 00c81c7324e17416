{{- define "scalefme.daskCluster" -}}
scheduler:
  spec: {{- include "scalefme.schedulerPod" . | nindent 4 }}
  service: {{- include "scalefme.service" . | nindent 4 }}
worker:
  replicas: {{ ternary .Values.workers.replicas .Values.autoscaler.minimum (eq .Values.kind "DaskJob") }}
  spec: {{- include "scalefme.workerPod" . | nindent 4 }}
{{- end }}

{{- if ne .Values.kind "Job" }}
apiVersion: kubernetes.dask.org/v1
kind: {{ .Values.kind }}
metadata:
  name: {{ include "scalefme.name" . }}
  labels: {{- include "scalefme.labels" . | nindent 4 }}
{{- if eq .Values.kind "DaskJob" }}
spec:
  job:
    spec: {{- include "scalefme.clientPod" . | nindent 6 }}
  cluster:
    spec: {{- include "scalefme.daskCluster" . | nindent 6 }}
{{- else }}
spec: {{- include "scalefme.daskCluster" . | nindent 2 }}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: {{ include "scalefme.name" . }}
  labels: {{- include "scalefme.labels" . | nindent 4 }}
spec:
  cluster: {{ include "scalefme.name" . }}
  minimum: {{ .Values.autoscaler.minimum }}
  maximum: {{ .Values.autoscaler.maximum }}
{{- end }}
{{- end }}
