telemetry:
  enabled: false

# By default a run waits up to 5 seconds in the queue, and its changes with it.
run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 1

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
