"""Reading a machine's devices. Nothing here knows of jobs."""
