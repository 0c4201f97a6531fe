"""What the agent knows of a project: its instructions, memory, skills and sub-agent types."""
