"""The folder that `tune` writes: a settings file, and the models beside it.

Only the sections that decide the lists are written, or replaced. The others may hold passwords.
"""

import tomllib
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from tagtide.errors import UsageError
from tagtide.settings import LIST_SECTIONS, Settings

SETTINGS_FILE, MODEL_FILE = "tagtide.toml", "tags-model.json"
ACCOUNT_MODEL_FILE, CLASSES_FILE = "accounts-model.json", "keyword-classes.json"


def prepare_folder(folder: Path) -> None:
    """Fail before the work, not after it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / SETTINGS_FILE
        others = set(tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else ()) - set(LIST_SECTIONS)
    except OSError as error:
        raise UsageError(f"--out {folder}: {error.strerror}") from None
    except ValueError:
        others = {"something that is not TOML"}
    if others:
        raise UsageError(f"--out: {path} would be replaced, and holds {', '.join(sorted(others))}; name another folder")


def settings_text(settings: Settings, files: dict[str, str | None]) -> bytes:
    """TOML for the ranker, and for whatever else that decides the lists is not at its default.

    `files` has the names of those that were written beside it, by their settings.
    """
    if settings.dedupe.model is not None and Path(settings.dedupe.model).is_dir():
        settings = settings.changed({"dedupe.model": Path(settings.dedupe.model)})  # So that it is made absolute.
    lines, defaults = [b"# Written by `tagtide tune`. Use it with --config."], Settings()
    for section in LIST_SECTIONS:
        values, usual = asdict(getattr(settings, section)), asdict(getattr(defaults, section))
        if section == "tags":
            usual["ranker"] = None  # Written even if it is the default.
        values |= {key.partition(".")[2]: name for key, name in files.items() if key.startswith(f"{section}.")}
        chosen = [b"%b = %b" % (key.encode(), _toml(value)) for key, value in values.items() if value != usual[key]]
        lines += [b"", b"[%b]" % section.encode(), *chosen] if chosen else []
    return b"\n".join([*lines, b""])


def _toml(value: object) -> bytes:
    """JSON's strings, numbers and booleans are TOML's too."""
    return msgspec.json.encode(str(value.absolute()) if isinstance(value, Path) else "none" if value is None else value)
