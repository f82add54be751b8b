# For the example app. With `make run` up:
#   DUEBELL_URL=http://127.0.0.1:8080 .venv/bin/duebell apply examples/schedules.yaml
owner: examples
schedules:
  - id: good-morning
    cron: "0 9 * * MON-FRI"
    timezone: Europe/Oslo
    calendar:
      holidays: "NO"
      dates: [2027-12-24]
    job:
      task: hello
      payload: {name: Åse}

  - id: heartbeat
    every: 90s
    misfire: skip
    job:
      task: hello
      payload: {name: heartbeat}
