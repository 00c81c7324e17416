{{- if and (eq .Values.kind "Job") (include "scalefme.computes" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "scalefme.name" . }}-scheduler
  labels: {{- include "scalefme.labels" . | nindent 4 }}
spec: {{- include "scalefme.service" . | nindent 2 }}
{{- range $component, $replicas := dict "scheduler" 1 "worker" .Values.workers.replicas }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "scalefme.name" $ }}-{{ $component }}
  labels: {{- include "scalefme.labels" $ | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  selector:
    matchLabels:
      {{- include "scalefme.selector" $ | nindent 6 }}
      dask.org/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "scalefme.labels" $ | nindent 8 }}
        {{- include "scalefme.selector" $ | nindent 8 }}
        dask.org/component: {{ $component }}
    spec: {{- include (printf "scalefme.%sPod" $component) $ | nindent 6 }}
{{- end }}
{{- end }}
