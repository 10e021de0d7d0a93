# Alert rules for nestjs-tenant-webhooks, with the metric names of @opentelemetry/exporter-prometheus.
# They assume one webhook store. Every process reports the same gauges, so the rules take their maximum.
groups:
  - name: webhooks
    rules:
      - alert: WebhookDeliveryStalled
        expr: max(webhook_backlog) > max(webhook_backlog offset 10m) unless sum(rate(webhook_attempts_total[10m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The webhook backlog is growing, and no process is making attempts.
          description: Check that a worker is running and can reach the store, and which endpoints are paused.

      - alert: WebhookMetricsMissing
        expr: absent(webhook_backlog)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No process reports the webhook backlog.
          description: Check the scrape targets, and that the OpenTelemetry SDK starts before the Nest application.

      - alert: WebhookFailureRateHigh
        expr: |
          sum(rate(webhook_attempts_total{webhook_outcome!="succeeded"}[5m])) / sum(rate(webhook_attempts_total[5m])) > 0.5
            and sum(rate(webhook_attempts_total[5m])) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of webhook attempts are failing.'
          description: Run `npx nestjs-tenant-webhooks status`. If many tenants are affected, check your DNS, proxy and firewall.

      - alert: WebhookAttemptsSlow
        expr: histogram_quantile(0.5, sum by (le) (rate(webhook_attempt_duration_bucket[5m]))) > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Half of the webhook attempts take over 5 seconds.
          description: Check your DNS and proxy, and whether a busy endpoint is timing out.

      - alert: WebhookDeadLettersGrowing
        expr: max(webhook_dead_letters) - max(webhook_dead_letters offset 30m) > 100
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Webhook dead letters grew by {{ $value }} in 30 minutes.
          description: Run `npx nestjs-tenant-webhooks status` to find the endpoints, and replay once they work.

      - alert: WebhookBacklogOld
        expr: max(webhook_backlog_age) > 6 * 3600
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A webhook delivery has been pending for over 6 hours.
          description: One paused or failing endpoint is enough to cause this.
