telemetry:
  enabled: false
nux:
  enabled: false

# No queue: runs start at once, and `dagster job launch` needs no daemon.
run_coordinator:
  module: dagster.core.run_coordinator
  class: DefaultRunCoordinator

# A source that does not answer then delays no other replicator's sensor.
sensors:
  use_threads: true
  num_workers: 4

# Each sensor ticks 17,000 times a day.
retention:
  sensor:
    purge_after_days:
      skipped: 1
      success: 7
      failure: 7
