# Scrapes one project's console. docs/monitoring.md says how to make the token.
global:
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: reservoir  # the alert ConsoleDown goes by this name
    scrape_interval: 1m
    scrape_timeout: 30s
    authorization:
      credentials_file: token
    static_configs:
      - targets: ["127.0.0.1:8080"]
