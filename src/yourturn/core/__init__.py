"""Every scheduling decision. No I/O and no clock: callers say what happened, and when.

Start reading at `scheduler`. The server and the simulator drive the same objects.
"""
