# For the metrics of `toolcheck serve --config` or `toolcheck watch --metrics-port`.
groups:
  - name: toolcheck-watch
    rules:
      - alert: ToolcheckAlertOpen
        expr: toolcheck_alerts_open > 0
        annotations:
          summary: "{{ $labels.service }} / {{ $labels.agent }} has an open {{ $labels.source }} alert"
      - alert: ToolcheckMostVerdictsUnknown
        expr: >
          sum without (verdict) (toolcheck_verdicts_last_hour{verdict="unknown"})
          / sum without (verdict) (toolcheck_verdicts_last_hour) > 0.5
        for: 30m
        annotations:
          summary: "Most runs of {{ $labels.agent }} cannot be judged by {{ $labels.contract }}: spans are missing"
      - alert: ToolcheckDriftNotJudged
        expr: toolcheck_drift_judged == 0
        for: 2d
        annotations:
          summary: "{{ $labels.agent }} has too few runs to be judged for drift"
      - alert: ToolcheckNotificationsStuck
        expr: toolcheck_notifications_waiting > 0
        for: 30m
        annotations:
          summary: "{{ $labels.target }} is not taking notifications"
      - alert: ToolcheckNotificationsRefused
        expr: delta(toolcheck_notifications_failed[1h]) > 0 or (toolcheck_notifications_failed > 0 unless toolcheck_notifications_failed offset 1h)
        annotations:
          summary: "{{ $labels.target }} refused a notification for good: `toolcheck alerts --all` says why"
      - alert: ToolcheckWatchStalled
        expr: >
          time() - toolcheck_watch_last_success_timestamp_seconds > 1800
          or absent(toolcheck_watch_last_success_timestamp_seconds)
        for: 10m
        annotations:
          summary: The watch is not finishing its rounds
  # A watch that runs by itself has only the first of these metrics.
  - name: toolcheck-landing
    rules:
      - alert: ToolcheckTracesSetAside
        expr: toolcheck_set_aside_traces > 0
        annotations:
          summary: "{{ $value }} traces could not land: `toolcheck doctor` says why, and `toolcheck retry` tries again"
      - alert: ToolcheckLandingStuck
        expr: toolcheck_inbox_oldest_seconds > 300
        for: 1m
        annotations:
          summary: Spans wait in the inbox, and no check sees them
      - alert: ToolcheckInboxFilesDamaged
        expr: toolcheck_inbox_damaged_files > 0
        annotations:
          summary: "Spans were lost in damaged inbox files: `toolcheck doctor` lists them"
