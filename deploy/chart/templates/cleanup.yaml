{{/* A Pod apart deletes the cluster, so that those which run Dask tasks need no access to the API. */}}
{{- if and (eq .Values.kind "Job") (include "scalefme.computes" .) }}
{{- $name := include "scalefme.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-cleanup
  labels: {{- include "scalefme.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-cleanup
  labels: {{- include "scalefme.labels" . | nindent 4 }}
rules:
  - {apiGroups: [batch], resources: [jobs], resourceNames: [{{ $name }}], verbs: [get]}
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ $name }}-worker, {{ $name }}-scheduler]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-cleanup
  labels: {{- include "scalefme.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-cleanup}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-cleanup, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-cleanup
  labels: {{- include "scalefme.labels" . | nindent 4 }}
spec:
  backoffLimit: 1000
  template:
    metadata:
      labels: {{- include "scalefme.labels" . | nindent 8 }}
    spec:
      {{- include "scalefme.podSettings" . | nindent 6 }}
      restartPolicy: OnFailure
      serviceAccountName: {{ $name }}-cleanup
      containers:
        - name: cleanup
          {{- include "scalefme.containerSettings" . | nindent 10 }}
          command: [python, -c, {{ .Files.Get "cleanup.py" | quote }}]
          args: [/var/run/secrets/kubernetes.io/serviceaccount, {{ $name }}, {{ toJson .Values.job.waitSeconds | quote }}]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {cpu: 200m, memory: 64Mi}
{{- end }}
