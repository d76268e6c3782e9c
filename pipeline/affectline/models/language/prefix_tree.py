"""Token sequences that share their beginnings, laid out as one sequence."""

from collections.abc import Iterable

import numpy as np

ROOT = -1


class PrefixTree:
    """A prefix tree of tokens. A node attends to its ancestors alone, as in a sequence of its own."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        # (parent, token) -> node, in the order of the nodes
        self._nodes: dict[tuple[int, int], int] = {}

    def extend(self, node: int, tokens: Iterable[int]) -> list[int]:
        """Adds the tokens below `node`, and returns `node` followed by the node of each token."""
        path = [node]
        for token in tokens:
            if (node, token) not in self._nodes:
                self._nodes[node, token] = len(self.tokens)
                self.tokens.append(token)
                self.depths.append(0 if node == ROOT else self.depths[node] + 1)
            path.append(node := self._nodes[node, token])
        return path

    def visible(self) -> np.ndarray:
        """Returns the attention mask, bool [nodes, nodes]."""
        visible = np.eye(len(self.tokens), dtype=bool)
        for (parent, _), node in self._nodes.items():
            if parent != ROOT:
                visible[node] |= visible[parent]
        return visible
