"""The `local` provider: a Spark standalone cluster on this machine for the duration of one command."""
