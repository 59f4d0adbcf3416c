"""Numerical code that several workloads share."""
