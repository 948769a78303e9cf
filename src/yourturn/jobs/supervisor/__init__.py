"""The process that runs one attempt of a local job, and outlives the server.

It starts as `python -I -S` with every job, so it imports only the standard library, and little of that.
"""
