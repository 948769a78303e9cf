"""What a run came to, gathered in memory that does not grow with the trace."""
