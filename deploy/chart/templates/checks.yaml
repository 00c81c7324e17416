{{/* What the schema cannot say. */}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,29}$" .Release.Name) }}
  {{- fail "The release's name must be up to 30 letters, digits and hyphens, and begin with a letter." }}
{{- end }}
{{- if and (ne .Values.kind "DaskCluster") (include "scalefme.computes" .) (not .Values.workdir) }}
  {{- fail "Set workdir to an s3:// URL, or to a path under /data with volumeClaim." }}
{{- end }}
{{- if and (hasPrefix "/" .Values.workdir) (not .Values.volumeClaim) }}
  {{- fail "A workdir under /data needs volumeClaim." }}
{{- end }}
{{- if gt (int .Values.autoscaler.minimum) (int .Values.autoscaler.maximum) }}
  {{- fail "autoscaler.minimum is above autoscaler.maximum." }}
{{- end }}
{{- range .Values.args }}
  {{- if regexMatch "^--(workers|memory-limit|scheduler|workdir)(=|$)" (toString .) }}
    {{- fail (printf "Leave %s out of args: the chart sets it from its values." .) }}
  {{- end }}
{{- end }}
