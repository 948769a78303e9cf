"""A job that keeps its own record, so that tests need not take the server's word for what ran.

usage: witness.py FOLDER NAME SECONDS EXIT_CODE whole|share

It locks its own name and its cards for as long as it lives. SIGUSR1 makes it finish early.
"""

import fcntl
import os
import signal
import sys
import time

SIGNALS = {signal.SIGTERM, signal.SIGUSR1}
SAVING_S = 0.2


def main(folder, name, seconds, exit_code, use):
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    job, attempt = os.environ["YOURTURN_JOB_ID"], os.environ["YOURTURN_ATTEMPT"]
    record = os.open(f"{folder}/record", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(what):
        os.write(record, f"{what} {name} {job} {attempt} {os.getpid()} {time.time()}\n".encode())

    def lock(what, how):
        try:
            fcntl.flock(os.open(f"{folder}/{what}.lock", os.O_RDWR | os.O_CREAT), how | fcntl.LOCK_NB)
        except BlockingIOError:
            note(f"clash-on-{what}")

    lock(f"job-{job}", fcntl.LOCK_EX)
    for card in filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(",")):
        lock(card, fcntl.LOCK_SH if use == "share" else fcntl.LOCK_EX)
    note("started")
    print(f"attempt {attempt}", flush=True)
    received = signal.sigtimedwait(SIGNALS, float(seconds))
    if received and received.si_signo == signal.SIGTERM:
        signal.sigtimedwait({signal.SIGUSR1}, SAVING_S)
        note("saved")
        return 0
    note("finished")
    return int(exit_code)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
