"""The code that runs on the cluster. It imports no provider, and only packages that the nodes have.

The `supervisor` executes the job in a `job` directory on the master, and is the only writer of its journal.
For each batch of runs it starts an `application` process, which it can kill. The application starts Spark
(`spark_session`), times the engine (`engine_runners`, `script_runner`), and validates each run against
the `event_log`, the nodes' metrics (`monitoring`) and the workload's judge (`checking`).

`class_archive`, `prepare_data`, `smoke_test` and `fingerprint` are separate programs that the user's
machine starts on the nodes.
"""
