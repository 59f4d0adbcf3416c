---
argument_specs:
  main:
    short_description: Installs Java, BLAS and Python, adds the service user, and disables automatic upgrades.
    options:
      system_owner: {type: str, required: true, description: The cluster that owns this machine.}
      system_python: {type: path, required: true, description: The interpreter. apt supplies one in /usr/bin.}
      system_apt_mirror: {type: str, required: true, description: Empty to use the machine's sources.}
      system_secret_file: {type: str, required: true, description: The cluster's secret on the controller.}
