"""Where a snapshot comes from. All of the doctor's I/O is here; start at `gather.py`."""
