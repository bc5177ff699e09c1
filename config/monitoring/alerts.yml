# Prometheus alert rules for larder. Name this file under `rule_files`, and scrape the admin ports
# in a job called `larder`. docs/monitoring.md has the steps.
groups:
  - name: larder
    rules:
      - alert: LarderDown
        expr: up{job="larder"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: LarderServerErrors
        expr: |
          sum by (instance, route) (rate(larder_responses_total{status="5xx"}[5m]))
            / sum by (instance, route) (rate(larder_responses_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of responses on route {{ $labels.route }} are 5xx"

      - alert: LarderOriginDown
        expr: larder_origin_outage_seconds > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The origin of route {{ $labels.route }} has failed every request for {{ $value | humanizeDuration }}"
          description: "`larder stats` gives the cause. Stale copies may be hiding this from clients for now."

      - alert: LarderOriginServerErrors
        expr: rate(larder_origin_server_errors_total[5m]) / rate(larder_origin_requests_total[5m]) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The origin of route {{ $labels.route }} answers {{ $value | humanizePercentage }} of requests with a 5xx"

      - alert: LarderOriginFailing
        expr: |
          sum by (instance, route) (rate(larder_origin_errors_total[5m]))
            / sum by (instance, route) (rate(larder_origin_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The origin of route {{ $labels.route }} does not answer {{ $value | humanizePercentage }} of requests"
          description: Stale copies may be hiding this from clients for now.

      - alert: LarderLimitReached
        expr: rate(larder_refused_total{limit=~"connections|fills|loop"}[5m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is refusing work: {{ $labels.limit }}"

      - alert: LarderBadRequests
        expr: larder_faults{kind="bad_requests"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "5% or more of the requests to {{ $labels.instance }} match no route or are malformed"

      - alert: LarderMirrorLacksHost
        expr: larder_mirror_unlisted_hosts > 0
        labels: { severity: warning }
        annotations:
          summary: "Clients of mirror {{ $labels.route }} are sent to a host that is not in its file_hosts"
          description: "`larder stats` gives the line to add."

      - alert: LarderBuffersShort
        expr: rate(larder_buffers_waits_total[5m]) > 1
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "Transfers on {{ $labels.instance }} keep waiting for memory"
          description: "Raise `limits.buffers`, unless a slow disk is what holds it."

      # Against the day before, since a good ratio for one site is a bad one for another.
      - alert: LarderHitRatioFell
        expr: |
          sum by (route) (rate(larder_requests_total{result=~"hit|stale|revalidated|collapsed"}[30m]))
            / sum by (route) (rate(larder_requests_total[30m]))
          < sum by (route) (rate(larder_requests_total{result=~"hit|stale|revalidated|collapsed"}[1d] offset 1h))
            / sum by (route) (rate(larder_requests_total[1d] offset 1h)) - 0.2
          and sum by (route) (rate(larder_requests_total[30m])) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The hit ratio of route {{ $labels.route }} fell to {{ $value | humanizePercentage }}"
          description: "`larder stats` lists the costliest misses and their reasons."

      - alert: LarderTooSmall
        expr: |
          larder_estimated_byte_hit_ratio{size="2"} - ignoring (size) larder_estimated_byte_hit_ratio{size="1"} > 0.1
        for: 6h
        labels: { severity: info }
        annotations:
          summary: "Twice the size would serve {{ $value | humanizePercentage }} more of the bytes on {{ $labels.instance }}"

      - alert: LarderCannotStore
        expr: sum by (instance, reason) (rate(larder_not_stored_total{reason=~"no_space|busy|disk_error"}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is not storing responses: {{ $labels.reason }}"

      - alert: LarderDiskOut
        expr: larder_disk_out_of_service > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.disk }} on {{ $labels.instance }} is out of service"

      - alert: LarderDirectoryMissing
        expr: larder_store_directory_missing > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The cache directory of {{ $labels.instance }} is gone, and nothing is being stored"

      - alert: LarderDiskFaults
        expr: increase(larder_store_checksum_failures_total[1h]) + increase(larder_store_disk_errors_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} found damaged data or had disk errors"
          description: Check the disk, then run `larder verify`.

      - alert: LarderPoolOverflow
        expr: increase(larder_pool_overflows_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Thread pool {{ $labels.pool }} on {{ $labels.instance }} is refusing tasks"

      - alert: LarderReloadRefused
        expr: larder_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration, and would not start with it"
          description: "`larder check` shows the cause."

      - alert: LarderFleetDisconnected
        expr: larder_fleet_disconnected == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach NATS, so the fleet's purges do not reach it"

      - alert: LarderLogLinesDropped
        expr: increase(larder_log_lines_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is dropping lines of its {{ $labels.log }} log"

      - alert: LarderDescriptorsLow
        expr: process_open_fds{job="larder"} / process_max_fds{job="larder"} > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors"
