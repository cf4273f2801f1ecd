"""Small integers for the texts of tags."""

from collections.abc import Iterable

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import ID, grown

NOBODY = 0  # The id of the empty text, which is neither a user nor a tag.


class Names(dict[str, int]):
    """Maps a text to its id, and gives a new text one on `names[text]`. `get` gives none."""

    def __init__(self) -> None:
        super().__init__({"": NOBODY})
        self.texts = np.full(1, "", object)
        self.count = 1  # One more than the highest id.
        self._free: list[int] = []
        self._added: list[int] = []

    def __missing__(self, text: str) -> int:
        if self._free:
            number = self._free.pop()
        else:
            number = self.count
            self.count += 1
            self.texts = grown(self.texts, self.count)
        self.texts[number] = text
        self[text] = number
        self._added.append(number)
        return number

    def ids(self, texts: Iterable[str]) -> Array:
        return np.fromiter(map(self.__getitem__, texts), ID)

    def take_added(self) -> Array:
        """The ids given out since the last call."""
        added, self._added = self._added, []
        return np.array(added, ID)

    def keep_only(self, used: Array) -> Array:
        """Free the ids that the mask `used` leaves out, for other texts. Returns them."""
        unused = np.flatnonzero(~used[: self.count] & (self.texts[: self.count] != "")).astype(ID)
        for text in self.texts[unused]:
            del self[text]
        self.texts[unused] = ""
        self._free.extend(unused.tolist())
        return unused
