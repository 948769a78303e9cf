"""An engine's prefix cache: the blocks of prompt that it need not read again."""

from collections import OrderedDict

from yourturn.simulate.traces.trace import BLOCK_TOKENS


class PrefixCache:
    """Forgets the least recently used block first. A size of infinity forgets nothing."""

    def __init__(self, size_tokens: float) -> None:
        self._most_blocks = size_tokens / BLOCK_TOKENS
        self._blocks: OrderedDict[int, None] = OrderedDict()

    def read(self, blocks: tuple[int, ...]) -> int:
        """Take a prompt in, and return how many of its leading tokens were there already."""
        hits = next((i for i, block in enumerate(blocks) if block not in self._blocks), len(blocks))
        for block in reversed(blocks):  # So that a prompt loses its tail first: a tail alone is no use.
            self._blocks[block] = None
            self._blocks.move_to_end(block)
        while len(self._blocks) > self._most_blocks:
            self._blocks.popitem(last=False)
        return hits * BLOCK_TOKENS
