"""Data-parallel execution of an engine's tasks, on Spark's task slots or on one worker's threads."""
