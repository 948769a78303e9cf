"""OpenAI's Files and Batch API, on top of durable requests."""
