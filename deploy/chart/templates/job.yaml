{{- if eq .Values.kind "Job" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "scalefme.name" . }}
  labels: {{- include "scalefme.labels" . | nindent 4 }}
spec:
  backoffLimit: {{ .Values.job.retries }}
  # Two runs must not share a workdir.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      # A user's mistake would only happen again.
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels:
        {{- include "scalefme.labels" . | nindent 8 }}
        {{- include "scalefme.selector" . | nindent 8 }}
    spec: {{- include "scalefme.clientPod" . | nindent 6 }}
{{- end }}
