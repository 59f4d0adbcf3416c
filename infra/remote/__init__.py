"""A Spark cluster on machines that are reached over SSH, independent of their provider."""
