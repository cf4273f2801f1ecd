"""Reading the text files in which operators list tags."""

from pathlib import Path

from tagtide.errors import UsageError


def read_lines(path: Path, setting: str) -> list[str]:
    """The lines that are not blank. None is a comment, since a tag may begin with `#`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{setting}: {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{setting}: {path}: the text is not UTF-8") from None
    return [line for line in text.split("\n") if line.strip()]
