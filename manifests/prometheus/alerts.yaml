# `expand` and `rollout` scale to zero between sweeps and their series come and go, so rules on them look back over two sweeps.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: csi-expander
  namespace: csi-expander
spec:
  groups:
    - name: csi-expander
      rules:
        - alert: CSIExpanderPluginUnhealthy
          expr: max by (driver) (csi_expander_plugin_healthy) == 0
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: No volume of {{ $labels.driver }} can grow.
            description: 'To see why, run: kubectl describe csiplugin {{ $labels.driver }}'
        - alert: CSIExpanderHealthStale
          expr: min by (driver) (csi_expander_plugin_health_stale) == 1
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: The health of {{ $labels.driver }} is unknown, so no pod is evicted or held for its volumes.
            description: Run csi-expander check.
        - alert: CSIExpanderHealthNotRunning
          # A function that is gone reports no stale health.
          expr: absent(csi_expander_health_last_sweep_timestamp_seconds > time() - 600)
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: The health function is down, or gets no pings, so the status of every CSIPlugin is out of date.
            description: Run csi-expander check.
        - alert: CSIExpanderClaimsWaiting
          expr: max by (reason) (max_over_time(csi_expander_waiting_claims[11m])) > 0
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: Claims have waited to grow for an hour ({{ $labels.reason }}).
            description: Run csi-expander status -A to list them, each with its next step.
        - alert: CSIExpanderVolumeSizeStuck
          # Each claim that grows begins the hour again.
          expr: |
            max by (volumesize_namespace, volumesize) (max_over_time(csi_expander_waiting_volume_size_progress[11m]))
            ==
            min by (volumesize_namespace, volumesize) (min_over_time(csi_expander_waiting_volume_size_progress[11m]))
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: VolumeSize {{ $labels.volumesize_namespace }}/{{ $labels.volumesize }} has made no progress for an hour.
            description: >-
              To see why, run: kubectl describe volumesize {{ $labels.volumesize }} -n {{ $labels.volumesize_namespace }}
        - alert: CSIExpanderDriverCallsFailing
          # The counter starts at 0, but `expand` may count a failure before it is first scraped.
          expr: |
            sum by (driver, code) (
              increase(csi_expander_driver_calls_total{method="ControllerExpandVolume",code!="OK"}[11m]) > 0
              or
              max_over_time(csi_expander_driver_calls_total{method="ControllerExpandVolume",code!="OK"}[11m])
                unless csi_expander_driver_calls_total offset 11m
            ) > 0
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: '{{ $labels.driver }} keeps answering {{ $labels.code }} when asked to grow a volume.'
            description: Run csi-expander status -A to see the driver's message for each claim.
        - alert: CSIExpanderAdmissionUnsure
          expr: sum by (webhook) (increase(csi_expander_admission_verdicts_total{verdict="unsure"}[15m])) > 0
          for: 15m
          labels: { severity: info }
          annotations:
            summary: The {{ $labels.webhook }} webhook admits requests that it could not check.
            description: Run csi-expander check.
        - alert: CSIExpanderWebhookSkipped
          # The API server's own metric: a webhook that is down reports nothing. The series appears at its first count.
          expr: |
            sum by (name) (
              increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]csi-expander[.]dev"}[15m]) > 0
              or
              apiserver_admission_webhook_fail_open_count{name=~".+[.]csi-expander[.]dev"}
                unless apiserver_admission_webhook_fail_open_count offset 15m
            ) > 0
          labels: { severity: warning }
          annotations:
            summary: The API server could not reach {{ $labels.name }}, and skipped that webhook.
            description: Run csi-expander check, which also finds an expired certificate.
        - alert: CSIExpanderCertificateExpiring
          # A bridge is in its driver's namespace and may not be scraped, so the health function reports it too.
          expr: |
            min by (certificate, driver) (
              csi_expander_certificate_expiry_timestamp_seconds
              or
              label_replace(csi_expander_plugin_certificate_expiry_timestamp_seconds, "certificate", "bridge", "", "")
            ) - time() < 21 * 24 * 3600
          labels: { severity: warning }
          annotations:
            summary: The {{ $labels.certificate }} certificate{{ with $labels.driver }} of {{ . }}{{ end }} has expired, or will within 21 days.
            description: Run csi-expander certs, or see why --manage-certificates or cert-manager has not renewed it.
        - alert: CSIExpanderVolumeFullSoon
          # Below the threshold, growth is asked for in time.
          expr: |
            max by (volumesize_namespace, volumesize) (
              csi_expander_usage_ratio >= 0.95
              or
              csi_expander_usage_reason{reason="TooLate"}
              or
              (
                csi_expander_usage_full_in_seconds < 4 * 3600
                unless on (volumesize_namespace, volumesize) csi_expander_usage_reason{reason="BelowThreshold"}
              )
            )
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: A claim of VolumeSize {{ $labels.volumesize_namespace }}/{{ $labels.volumesize }} will be full soon.
            description: >-
              To see what keeps it from growing, run:
              kubectl describe volumesize {{ $labels.volumesize }} -n {{ $labels.volumesize_namespace }}
        - alert: CSIExpanderVolumeAtLimit
          # The value is the next limit to try, in Gi.
          expr: |
            max by (volumesize_namespace, volumesize) (
              ceil(2 * csi_expander_usage_limit_bytes / 2^30)
              and on (volumesize_namespace, volumesize) csi_expander_usage_reason{reason="AtLimit"}
            )
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: VolumeSize {{ $labels.volumesize_namespace }}/{{ $labels.volumesize }} needs more room, and is at its limit.
            description: >-
              Free some space, or double the limit:
              kubectl patch volumesize {{ $labels.volumesize }} -n {{ $labels.volumesize_namespace }}
              --type=merge -p '{"spec":{"auto":{"limit":"{{ printf "%.0f" $value }}Gi"}}}'
        - alert: CSIExpanderPodCrashing
          # The value is the size to try, in Gi. A round that finds the container running leaves a gap in the series.
          expr: |
            max by (volumesize_namespace, volumesize, claim) (max_over_time(csi_expander_usage_crashed_bytes[90s])) / 2^30
          for: 2m
          labels: { severity: critical }
          annotations:
            summary: The pod of claim {{ $labels.volumesize_namespace }}/{{ $labels.claim }} is crash-looping, and its disk may be full.
            description: >-
              If the pod's log blames the disk, run:
              kubectl expand resize pvc/{{ $labels.claim }} {{ printf "%.0f" $value }}Gi -n {{ $labels.volumesize_namespace }}
        - alert: CSIExpanderUsageUnknown
          expr: |
            max by (volumesize_namespace, volumesize, reason) (
              csi_expander_usage_reason{reason=~"MissingRights|Kubelet.*|NoFigures|AwaitingSample"}
            )
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: A claim of VolumeSize {{ $labels.volumesize_namespace }}/{{ $labels.volumesize }} could fill unseen ({{ $labels.reason }}).
            description: >-
              To see why, run: kubectl describe volumesize {{ $labels.volumesize }} -n {{ $labels.volumesize_namespace }}
        - alert: CSIExpanderDown
          expr: absent(up{job=~".+/csi-expander"} == 1)
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: No csi-expander pod answers, so held pods are not released.
            description: Check the csi-expander pods. To start held pods now, run csi-expander release.
