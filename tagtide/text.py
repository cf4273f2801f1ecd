"""What makes two pieces of text one tag."""

import unicodedata


def tidy(spelling: str) -> str:
    """A tag as it is shown: no leading `#`, and single spaces.

    >>> tidy(" #Hip   Hop ")
    'Hip Hop'
    """
    return " ".join(spelling.split()).lstrip("#＃ ")


def normalise(spelling: str) -> str:
    """The text that identifies a tag.

    >>> normalise("#ＪＡＺＺ ")
    'jazz'
    """
    text = tidy(unicodedata.normalize("NFKC", spelling).lower())
    return spelling if text == spelling else text  # A vocabulary then holds most texts once.
