"""Every scheduling decision about jobs."""
