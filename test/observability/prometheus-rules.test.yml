# Input for `promtool test rules`. Each series has one sample a minute.
rule_files:
  - ../../monitoring/prometheus-rules.yml

tests:
  - name: normal traffic on two processes raises no alert
    interval: 1m
    input_series:
      - { series: 'webhook_backlog{instance="a"}', values: 0+5x60 }
      - { series: 'webhook_backlog{instance="b"}', values: 0+5x60 }
      - { series: 'webhook_backlog_age{instance="a"}', values: 15000x60 }
      - { series: 'webhook_backlog_age{instance="b"}', values: 15000x60 }
      - { series: 'webhook_dead_letters{instance="a"}', values: 5000+2x60 }
      - { series: 'webhook_dead_letters{instance="b"}', values: 5000+2x60 }
      - { series: 'webhook_attempts_total{webhook_outcome="succeeded"}', values: 0+600x60 }
      - { series: 'webhook_attempts_total{webhook_outcome="retryable"}', values: 0+60x60 }
      - { series: 'webhook_attempt_duration_bucket{le="1"}', values: 0+600x60 }
      - { series: 'webhook_attempt_duration_bucket{le="30"}', values: 0+660x60 }
      - { series: 'webhook_attempt_duration_bucket{le="+Inf"}', values: 0+660x60 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 60m, exp_samples: [] }

  - name: a constant backlog and a few failures raise no alert
    interval: 1m
    input_series:
      - { series: webhook_backlog, values: 10x60 }
      - { series: 'webhook_attempts_total{webhook_outcome="retryable"}', values: 0+1x30 30x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }
      - { expr: ALERTS, eval_time: 60m, exp_samples: [] }

  - name: the backlog grows and no worker has ever made an attempt
    interval: 1m
    input_series:
      - { series: webhook_backlog, values: 0+5x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="WebhookDeliveryStalled"}', value: 1 }

  - name: the workers stop, and later the metrics
    interval: 1m
    input_series:
      - { series: webhook_backlog, values: 0x20 5+5x20 }
      - { series: 'webhook_attempts_total{webhook_outcome="succeeded"}', values: 0+60x20 1200x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="WebhookDeliveryStalled"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="WebhookMetricsMissing"}', value: 1 }

  - name: most attempts time out
    interval: 1m
    input_series:
      - { series: webhook_backlog, values: 0+50x60 }
      - { series: webhook_backlog_age, values: 21000+60x60 }
      - { series: webhook_dead_letters, values: 0+10x60 }
      - { series: 'webhook_attempts_total{webhook_outcome="succeeded"}', values: 0+20x60 }
      - { series: 'webhook_attempts_total{webhook_outcome="retryable"}', values: 0+60x60 }
      - { series: 'webhook_attempt_duration_bucket{le="10"}', values: 0+20x60 }
      - { series: 'webhook_attempt_duration_bucket{le="30"}', values: 0+80x60 }
      - { series: 'webhook_attempt_duration_bucket{le="+Inf"}', values: 0+80x60 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="WebhookFailureRateHigh"}', value: 1 }
          - { labels: '{alertname="WebhookAttemptsSlow"}', value: 1 }
          - { labels: '{alertname="WebhookDeadLettersGrowing"}', value: 1 }
          - { labels: '{alertname="WebhookBacklogOld"}', value: 1 }
    alert_rule_test:
      - alertname: WebhookFailureRateHigh
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 75% of webhook attempts are failing.
              description: Run `npx nestjs-tenant-webhooks status`. If many tenants are affected, check your DNS, proxy and firewall.
