# Prometheus alert rules for `netcheck --format prometheus` and `netcheck watch --listen`.
# Copy this file and name it under rule_files. The times suit a check every five minutes or sooner.
groups:
  - name: netcheck
    rules:
      - alert: NetcheckNodeAtFault
        expr: netcheck_node_finding == 2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} fails the check: {{ $labels.kind }} {{ $labels.network }}"

      - alert: NetcheckSwitchAtFault
        expr: netcheck_switch_finding > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.switch }} is at fault: {{ $labels.kind }} {{ $labels.network }}"

      # Whatever the two above leave out: warnings, and faults of a whole network.
      - alert: NetcheckFinding
        expr: >
          netcheck_finding
          unless ignoring (node) netcheck_node_finding == 2
          unless ignoring (switch) netcheck_switch_finding
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "netcheck finds {{ $labels.kind }} {{ $labels.network }}"

      # Only `netcheck watch` reports these.
      - alert: NetcheckFlapping
        expr: netcheck_node_flapping == 1 or netcheck_switch_flapping == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}{{ $labels.switch }} is flapping: {{ $labels.kind }} {{ $labels.network }}"

      - alert: NetcheckStale
        expr: time() - netcheck_check_timestamp_seconds > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "The last check was {{ $value | humanizeDuration }} ago"

      # A watch that has stopped serves nothing, not even the time of its last check.
      - alert: NetcheckStopped
        expr: last_over_time(netcheck_verdict[1d]) unless netcheck_verdict
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "netcheck has stopped reporting from {{ $labels.instance }}"

      - alert: NetcheckIncomplete
        expr: netcheck_verdict == 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The checks are incomplete, so a fault may go unseen"

      - alert: NetcheckTimeoutHeadroom
        expr: netcheck_network_timeout_ratio > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An exchange on {{ $labels.network }} takes {{ $value | humanizePercentage }} of its Slurm timeout"

      # Identities are issued together, so one alert speaks for all.
      - alert: NetcheckIdentityExpiry
        expr: min without (node) (netcheck_node_identity_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "An agent's identity expires within 30 days; renew it with `netcheck pki issue`"
