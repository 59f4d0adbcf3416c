"""Turning a plan and options into a validated `Sweep`. Nothing in this package contacts a cluster."""
