"""`hintloop eval`: runs the agent on tasks, and lets each task's own tests judge it."""
