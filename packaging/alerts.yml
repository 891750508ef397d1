# SPDX-License-Identifier: Apache-2.0
# Example alert rules for Prometheus. docs/monitoring.md describes the metrics.
groups:
  - name: ironrail
    rules:
      # A killed process leaves its last file behind, so only fresh ones count.
      - record: ironrail:process:fresh
        expr: timestamp(ironrail_process_updated_timestamp_seconds) - ironrail_process_updated_timestamp_seconds < 30

      - alert: IronrailRailDown
        expr: ironrail_rail_up == 0 and on (instance, process, run) ironrail:process:fresh
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Rail {{ $labels.rail }} ({{ $labels.nic }}) of {{ $labels.process }} is down"

      - alert: IronrailRailFlapping
        # A lane fails once for each peer, so this counts the scrapes that saw any new failure.
        expr: changes(ironrail_rail_failovers_total[10m]) >= 3 and on (instance, process, run) ironrail:process:fresh
        labels:
          severity: warning
        annotations:
          summary: "Rail {{ $labels.rail }} ({{ $labels.nic }}) of {{ $labels.process }} keeps failing"

      - alert: IronrailRankStuck
        expr: ironrail_link_wait_seconds > 300 and on (instance, process, run) ironrail:process:fresh
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.process }} is waiting for a {{ $labels.awaits }}, with peer {{ $labels.peer }}"
