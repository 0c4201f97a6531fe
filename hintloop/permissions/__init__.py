"""What may run, what asks first, and who answers."""
