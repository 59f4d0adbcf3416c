"""A directory for the `PYTHONPATH` of a script's driver, from which Python imports `sitecustomize`."""
