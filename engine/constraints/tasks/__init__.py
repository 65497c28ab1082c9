"""What child.py runs. Each library is imported only by the task that needs it."""
