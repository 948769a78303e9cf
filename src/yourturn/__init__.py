"""One fair waiting line for shared GPUs."""
