"""What Grep, Glob and LS are built from."""
