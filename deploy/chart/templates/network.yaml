{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "scalefme.name" . }}
  labels: {{- include "scalefme.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "scalefme.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "scalefme.selector" . | nindent 14 }}
    {{- with .Values.networkPolicy.clients }}
    - from: {{ toJson . }}
      ports: [{port: 8786}]
    {{- end }}
    {{- if eq .Values.kind "DaskCluster" }}
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Values.networkPolicy.operatorNamespace | default .Release.Namespace | quote }}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
      ports: [{port: 8787}]
    {{- end }}
{{- end }}
