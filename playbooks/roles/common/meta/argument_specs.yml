---
argument_specs:
  main:
    short_description: Paths, ports and names on a cluster's machines. Every other role depends on this one.
    options:
      common_address: {type: str, required: true, description: This machine's address within the cluster.}
      common_user: {type: str, required: true, description: The user that runs the daemons and the sweeps.}
      common_software_dir: {type: path, required: true, description: Holds the Python environment and Spark.}
      common_settings_dir: {type: path, required: true, description: Holds the configuration and the secret.}
      common_home_dir: {type: path, required: true, description: "Holds code, data and jobs."}
      common_lock_file: {type: path, required: true, description: The cluster lock on the master.}
      common_master_port: {type: int, required: true, description: The port of the Spark master.}
      common_worker_port: {type: int, required: true, description: The port of a Spark worker.}
      common_files_port: {type: int, required: true, description: The port of the master's rsync daemon.}
      common_ui_port: {type: int, required: true, description: The loopback port of the master's web UI.}
