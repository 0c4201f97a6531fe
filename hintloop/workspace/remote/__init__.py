"""Workspaces over SSH, in containers and on Modal. Each only launches the usual worker."""
