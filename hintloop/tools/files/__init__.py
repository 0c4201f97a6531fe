"""What Read, Write, Edit, MultiEdit and NotebookEdit are built from."""
