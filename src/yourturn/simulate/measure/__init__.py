"""What a run came to, gathered as it goes. For requests, memory does not grow with the trace."""
