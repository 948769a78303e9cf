"""What the API, the client and the core all name."""
