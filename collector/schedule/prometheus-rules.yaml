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
      - alert: ToolcheckWatchStalled
        expr: >
          time() - toolcheck_watch_last_success_timestamp_seconds > 1800
          or absent(toolcheck_watch_last_success_timestamp_seconds)
        for: 10m
        annotations:
          summary: The watch is not finishing its rounds
