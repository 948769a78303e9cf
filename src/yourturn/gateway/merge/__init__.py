"""Dynamic batching: joining the bodies of a bundle into one request, and splitting its reply."""
