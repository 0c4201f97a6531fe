"""The process that does a workspace's work.

It is copied to machines that have only Python 3.9 or later. So it imports nothing from the rest
of hintloop, and its own modules by relative name.
"""
