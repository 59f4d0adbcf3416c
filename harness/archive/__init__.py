"""Archiving a result set, and reproducing an archive. These functions print nothing.

`packing.create_archive` and `reproduction.reproduce_archive` are the entry points.
"""
