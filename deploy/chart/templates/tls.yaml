{{- if and .Values.tls.enabled (not .Values.tls.secret) }}
{{- $name := include "scalefme.tlsSecret" . }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  labels: {{- include "scalefme.labels" . | nindent 4 }}
{{- /* An upgrade keeps the certificate, which clients may have copied. */}}
{{- with lookup "v1" "Secret" .Release.Namespace $name }}
data: {{ toJson .data }}
{{- else }}
{{- $authority := genCA "scalefme authority" 3650 }}
{{- $certificate := genSignedCert "scalefme" nil nil 3650 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
