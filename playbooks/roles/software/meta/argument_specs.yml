---
argument_specs:
  main:
    short_description: Installs the pinned versions of Spark and of the workloads' Python packages.
    options:
      software_python: {type: path, required: true, description: The path of the interpreter.}
      software_python_version: {type: str, required: true, description: A change triggers a reinstall.}
      software_pip_options: {type: str, required: true, description: "Index options, shell-quoted."}
