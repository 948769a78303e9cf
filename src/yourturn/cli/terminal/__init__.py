"""`yourturn shell`: a job that runs in its caller's terminal. Linux only.

    front       the process that the caller started. It passes on signals, and tidies the terminal.
      keeper    holds the lease, in a process group of its own, where no key press stops or ends it.
        command in the front's process group, so that Ctrl-C, Ctrl-Z and `fg` work as on any command.

The front and the keeper both adopt orphans, and if either is killed the other kills what is left. Cards are
given back when the lease drops, which the keeper lets happen only once it has no descendant.
"""
