"""Providers of machines. `base` defines the protocol, and `infra.registry` lists the implementations."""
