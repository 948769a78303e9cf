"""`yourturn shell` on a real terminal. Its many endings are in tests/real."""

import psutil

from tests.cli.terminal import YOURTURN, Terminal


def test_a_shell_waits_its_turn_has_the_cards_and_leaves_nothing_on_them(lab, folder):
    ahead = lab.occupy(estimate="1h")
    with Terminal(folder) as terminal:
        terminal.type(f"{YOURTURN} shell --gpus 2\n")
        terminal.expect(r"Position 1\. It should start in \d+ min to ")
        lab.client.cancel(ahead)
        terminal.expect("job 2>")
        terminal.type("setsid -f sh -c 'echo pid=$$ $CUDA_VISIBLE_DEVICES; exec sleep 100'\n")
        pid, cards = terminal.expect(r"pid=(\d+) (\S+)\s").groups()
        assert cards == ",".join(gpu.id for gpu in lab.client.status().gpus if gpu.jobs == ["2"])
        terminal.type("exit 5\n")
        assert lab.client.wait("2").exit_code == 5 and not psutil.pid_exists(int(pid))
        assert terminal.exit_code() == 5
