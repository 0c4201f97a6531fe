"""Works out what a shell command would do, without running it. Start reading at `judge.py`."""
