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
{{- if not .Values.image }}
  {{- fail "Set image to one built from deploy/image/Dockerfile." }}
{{- end }}
{{- $previous := "" }}
{{- range .Values.args }}
  {{- $word := toString . }}
  {{- if or (has $previous (list "-o" "--output")) (regexMatch "^(--output=|-o.)" $word) }}
    {{- $output := regexReplaceAll "^(--output=|-o)" $word "" }}
    {{- if not (or (hasPrefix "s3://" $output) (and (hasPrefix "/data/" $output) $.Values.volumeClaim)) }}
      {{- fail (printf "%s would end with its Pod: write to s3://, or under /data with volumeClaim." $output) }}
    {{- end }}
  {{- end }}
  {{- $previous = $word }}
  {{- if regexMatch "^--(workers|memory-limit|scheduler|workdir)(=|$)" $word }}
    {{- fail (printf "Leave %s out of args: the chart sets it from its values." $word) }}
  {{- end }}
{{- end }}
