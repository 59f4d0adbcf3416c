"""The YAML files that users write: plans and cluster files."""
