"""Ansible playbooks, roles and templates. This file makes them available to `importlib.resources`."""
