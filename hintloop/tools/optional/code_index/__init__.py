"""What CodeSearch is made of. Start reading at `search.py`."""
