"""What outlives the server, in SQLite. Every call blocks, so the server makes them off its event loop."""
