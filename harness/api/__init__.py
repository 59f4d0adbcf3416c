"""The public Python interface, which `harness` exports, and its display in Jupyter."""
