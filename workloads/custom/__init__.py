"""Support for a custom workload, which a user defines in a Python file and the modules beside it."""
