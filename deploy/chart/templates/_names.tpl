{{/* Each revision of a job is a new set of objects, so old workers never join a new scheduler. */}}
{{- define "scalefme.name" -}}
{{ .Release.Name }}{{ if ne .Values.kind "DaskCluster" }}-{{ .Release.Revision }}{{ end }}
{{- end }}

{{/* The operator puts this label on its Pods, so one selector serves every kind. */}}
{{- define "scalefme.selector" -}}
dask.org/cluster-name: {{ include "scalefme.name" . }}
{{- end }}

{{- define "scalefme.labels" -}}
app.kubernetes.io/name: scalefme
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "scalefme.protocol" -}}
{{ ternary "tls" "tcp" .Values.tls.enabled }}
{{- end }}

{{- define "scalefme.address" -}}
{{ include "scalefme.protocol" . }}://{{ include "scalefme.name" . }}-scheduler.{{ .Release.Namespace }}:8786
{{- end }}

{{- define "scalefme.tlsSecret" -}}
{{ .Values.tls.secret | default (printf "%s-tls" .Release.Name) }}
{{- end }}

{{/* Not empty if the command computes on workers. */}}
{{- define "scalefme.computes" -}}
{{ if has (first .Values.args) (list "demo" "graph" "fit" "predict" "transform") }}yes{{ end }}
{{- end }}

{{- define "scalefme.threads" -}}
{{- $cpu := toString .cpu -}}
{{ max 1 (ternary (div (trimSuffix "m" $cpu) 1000) (floor $cpu) (hasSuffix "m" $cpu)) }}
{{- end }}
