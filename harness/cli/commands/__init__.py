"""The declarations of all `bench` commands and flags.

Each command imports its implementation only when it runs, so that `--help` is fast.
"""
