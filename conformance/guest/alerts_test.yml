# SPDX-License-Identifier: Apache-2.0
# For `promtool test rules`. Process a:1 lives throughout, and b:2 is killed at the start.
rule_files:
  - ../../packaging/alerts.yml
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: ironrail_process_updated_timestamp_seconds{process="a:1",run="1"}
        values: 0+60x30
      - series: ironrail_process_updated_timestamp_seconds{process="b:2",run="2"}
        values: 0x30
      # Down for one scrape, and then for five.
      - series: ironrail_rail_up{process="a:1",run="1",rail="0",nic="eth0"}
        values: 1 0 1 1 0 0 0 0 0 1x20
      - series: ironrail_rail_up{process="b:2",run="2",rail="0",nic="eth0"}
        values: 0x30
      # One failure that eight peers see, and a rail that fails three times.
      - series: ironrail_rail_failovers_total{process="a:1",run="1",rail="0",nic="eth0"}
        values: 0 8x29
      - series: ironrail_rail_failovers_total{process="a:1",run="1",rail="1",nic="eth1"}
        values: 0 1 1 2 2 3x25
      - series: ironrail_link_wait_seconds{process="a:1",run="1",peer="b:2",awaits="send"}
        values: 0+60x30
      - series: ironrail_link_wait_seconds{process="b:2",run="2",peer="a:1",awaits="send"}
        values: 400x30
    alert_rule_test:
      - {alertname: IronrailRailDown, eval_time: 1m}
      - alertname: IronrailRailDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, process: "a:1", run: "1", rail: "0", nic: eth0}
            exp_annotations: {summary: "Rail 0 (eth0) of a:1 is down"}
      - {alertname: IronrailRailDown, eval_time: 10m}
      - {alertname: IronrailRailFlapping, eval_time: 4m}
      - alertname: IronrailRailFlapping
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, process: "a:1", run: "1", rail: "1", nic: eth1}
            exp_annotations: {summary: "Rail 1 (eth1) of a:1 keeps failing"}
      - {alertname: IronrailRailFlapping, eval_time: 20m}
      - {alertname: IronrailRankStuck, eval_time: 4m}
      - alertname: IronrailRankStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, process: "a:1", run: "1", peer: "b:2", awaits: send}
            exp_annotations: {summary: "a:1 is waiting for a send, with peer b:2"}
