"""Infrastructure: creates machines, installs a Spark cluster on them, and connects to it."""
