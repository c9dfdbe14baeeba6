# A Prometheus rule file. The chart wraps it in a PrometheusRule; without the Prometheus Operator, load it as it is.
# The Temporal SDK's metrics have the same names in every application, hence container="perdure".
groups:
  - name: perdure
    rules:
      - alert: PerdureWorkflowCannotReplay
        expr: >-
          sum by (workflow_type) (increase(temporal_workflow_task_execution_failed{container="perdure",
          failure_reason="NonDeterminismError"}[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.workflow_type }} runs are stuck, because this version cannot replay their history."
          description: Return to the version that started them, or restart them. `perdure doctor` names the runs.
      - alert: PerdureWorkflowTasksFailing
        expr: >-
          sum by (workflow_type) (increase(temporal_workflow_task_execution_failed{container="perdure",
          failure_reason!="NonDeterminismError"}[15m])) > 0
        for: 20m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.workflow_type }} runs are stuck on workflow tasks that keep failing."
          description: "`perdure doctor` names the runs and the error."
      - alert: PerdureNoWorker
        expr: absent(temporal_num_pollers{container="perdure", poller_type="workflow_task"} > 0)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No Perdure worker is polling Temporal, so nothing is being done.
          description: Read the worker pods' events and logs.
      - alert: PerdureNoWatcher
        expr: absent(perdure_watcher_leader == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No Perdure watcher is leading, so changes to objects go unnoticed.
          description: Read the watcher pods' events and logs.
      - alert: PerdureWatchSilent
        expr: max by (resource) (perdure_watch_age_seconds) > 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The watch on {{ $labels.resource }} has heard nothing from the API server for ten minutes.
          description: Check the API server, and the watcher's permissions with `perdure doctor`.
      - alert: PerdureChangesUndelivered
        expr: max(perdure_pending_signals) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The watcher is holding changes that it cannot deliver to Temporal fast enough.
          description: Check that Temporal is up, and is not throttling this namespace.
      - alert: PerdureObjectsInTrouble
        expr: sum by (system) (perdure_objects{state=~"Retrying|Blocked|Invalid"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} {{ $labels.system }} objects are failing or need a person."
          description: "`perdure get -A` gives each one's cause."
      - alert: PerdureLeftFrozen
        expr: max by (system) (perdure_frozen) == 1
        for: 4h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.system }} has been frozen for four hours."
          description: "`perdure thaw` resumes it."
