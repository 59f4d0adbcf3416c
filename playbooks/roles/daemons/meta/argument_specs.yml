---
argument_specs:
  main:
    short_description: Runs the Spark master or a worker as a systemd unit.
    options:
      daemons_settings: {type: dict, required: true, description: The entries of spark-defaults.conf.}
      daemons_environment: {type: dict, required: true, description: Environment variables.}
      daemons_log4j_properties: {type: str, required: true, description: The content of the file.}
      daemons_resources: {type: list, required: true, description: The tags that a worker advertises.}
      daemons_cores: {type: int, required: true, description: A worker's core count.}
      daemons_memory_mb: {type: int, required: true, description: A worker's executor heap size.}
      daemons_secret_file: {type: str, required: true, description: The cluster's secret on the controller.}
