"""Settings: where they are stored, which one wins, and which model they choose."""
