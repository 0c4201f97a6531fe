"""The turn loop, and what it needs to run tools and to keep within the context window."""
