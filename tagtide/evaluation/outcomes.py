"""What `tune` finds for each recommender, in one shape."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct

from tagtide.engine import Engine
from tagtide.evaluation import sections, tuned, tuning
from tagtide.settings.ranking import AccountRankerName

_USERS = 3000  # Whose hidden follows choose the ranker.


class Outcome(NamedTuple):
    result: Struct
    sections: list[sections.Section]
    verdict: list[str]
    changes: dict[str, Any]  # To the settings.
    models: dict[str, tuple[str, Struct | None]]  # By setting: a file's name and its content.


def tune_tags(
    engine: Engine, objective: Literal["accuracy", "informativeness"], seed: int, tell: Callable[[str], None]
) -> Outcome:
    result, forest = tuning.tune(engine, objective, seed, tell)
    shown = list(sections.of_tuning(result)), list(sections.verdict(result))
    return Outcome(result, *shown, dict(result.changes), {"tags.model": (tuned.MODEL_FILE, forest)})


def tune_accounts(engine: Engine, answers: bool, seed: int, tell: Callable[[str], None]) -> Outcome:
    """Choose the ranker on hidden pairs, and then fit to the whole log."""
    from tagtide.evaluation.accounts import comparison, fitting, splits
    from tagtide.resources.accounts import FORMAT, KeywordClasses

    result = comparison.compare(splits.hold_out(engine, answers, seed, _USERS), seed, tell)
    fitted = fitting.fit(engine, answers, seed, tell)
    usable = [name for name in get_args(AccountRankerName) if name != "learned" or fitted.forest]
    means = {found.ranker: found.map.mean for found in result.rankers}
    best = max(usable, key=lambda name: means.get(name, -1))
    changes: dict[str, Any] = {"accounts.ranker": best} | {f"accounts.{name}": a for name, a in fitted.alphas.items()}
    verdict = ["Chosen: " + ", ".join(f"{key} = {value}" for key, value in changes.items())]
    models: dict[str, tuple[str, Struct | None]] = {
        "accounts.model": (tuned.ACCOUNT_MODEL_FILE, fitted.forest),
        "accounts.classes": (tuned.CLASSES_FILE, KeywordClasses(FORMAT, fitted.classes, fitted.traits)),
    }
    return Outcome(result, comparison.sections(result), verdict, changes, models)
