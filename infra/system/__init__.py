"""Utilities for the machine that the code runs on: files, processes, pip and host facts."""
