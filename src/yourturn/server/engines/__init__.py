"""Managed engines: where the gateway and the job queue meet."""
