"""Loading an embedding model from a folder, or by its name on huggingface.co."""

import json
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from tagtide.errors import UsageError
from tagtide.models.knowledge.encoder import Encoder, Spread, as_integers
from tagtide.models.knowledge.mapping import Array
from tagtide.models.scripts import script_of
from tagtide.resources.extras import require
from tagtide.settings.dedupe import DEFAULT_MODEL

_WORDS = "embeddings.word_embeddings.weight"
_FILES = ["config.json", "tokenizer.json", "model.safetensors", "1_Pooling/config.json"]
_DENSE = "2_Dense/model.safetensors"
_MOST_TOKENS = 48
_TOKENS_A_SCRIPT = 1000  # A vocabulary with fewer, and under 2%, has only stray letters of that script.
_FIRST_POSITION = {"bert": 0, "roberta": 2, "xlm-roberta": 2}


def load_encoder(model: str, cores: int | None = None) -> Encoder:
    """Raises UsageError unless the model loads and runs."""
    for package in ("huggingface_hub", "safetensors", "threadpoolctl", "tokenizers"):
        _library(package)
    try:
        encoder = _load(_folder(DEFAULT_MODEL if model == "default" else model), _spreader(cores))
        if not np.isfinite(encoder.encode(["tag"])).all():
            raise ValueError("its weights are not finite")
    except Exception as error:  # The libraries share no class of error, and one raises Exception itself.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip().partition("\n")[0]
        raise UsageError(f"dedupe.model: cannot load {model}: {cause}") from None
    return encoder


def _library(package: str) -> Any:
    return require(package, "embeddings", "dedupe.model")


def _folder(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    if model.count("/") != 1 or model.startswith((".", "/")):
        raise ValueError("no such folder, and a name on huggingface.co has the form OWNER/MODEL")
    download, wanted = _library("huggingface_hub").snapshot_download, [*_FILES, _DENSE]
    try:
        # A copy that is here is not checked for updates: a restart needs no network, and gives the same lists.
        folder = Path(download(model, allow_patterns=wanted, local_files_only=True))
        if all((folder / name).is_file() for name in _FILES):
            return folder
    except FileNotFoundError:
        pass
    return Path(download(model, allow_patterns=wanted))


def _spreader(cores: int | None) -> Spread:
    """A batch to a thread. BLAS's own threads spin while they wait for each other, which crawls on a busy machine."""
    blas = _library("threadpoolctl").ThreadpoolController().select(user_api="blas")
    threads = cores or max((library["num_threads"] for library in blas.info()), default=1)

    def spread(run: Callable[[list[int]], None], batches: list[list[int]]) -> None:
        with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, batches))

    return spread


def _load(folder: Path, spread: Spread) -> Encoder:
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise ValueError(f"it is not a sentence-transformers model with safetensors weights: it has no {missing[0]}")
    config, pooling = (json.loads((folder / name).read_bytes()) for name in ("config.json", "1_Pooling/config.json"))
    if config["model_type"] not in _FIRST_POSITION or not config["hidden_act"].startswith("gelu"):
        raise ValueError(f"it is of type {config['model_type']}, and tagtide runs {', '.join(_FIRST_POSITION)}")
    if not (pooling["pooling_mode_mean_tokens"] or pooling["pooling_mode_cls_token"]):
        raise ValueError("it pools neither by the mean nor by the first token")
    paths = [folder / "model.safetensors", *folder.glob(_DENSE)]
    files = [_library("safetensors").safe_open(path, "np") for path in paths]
    weights, matrices = {}, {}
    for file in files:
        for name in set(file.keys()) - {_WORDS}:
            tensor = file.get_tensor(name).astype(np.float32, copy=False)
            if tensor.ndim == 2 and not name.startswith("embeddings."):
                matrices[name] = as_integers(tensor)
            else:
                weights[name] = tensor
    # Most of the file is this table. It stays mapped, where workers share it.
    words = files[0].get_slice(_WORDS)

    def look_up(tokens: list[int]) -> Array:
        return np.concatenate([words[token : token + 1] for token in tokens], dtype=np.float32)

    shape = config["num_hidden_layers"], config["num_attention_heads"], config["layer_norm_eps"]
    first_position, mean_pooling = _FIRST_POSITION[config["model_type"]], pooling["pooling_mode_mean_tokens"]
    return Encoder(*_reader(folder), look_up, weights, matrices, *shape, first_position, mean_pooling, spread)


def _reader(folder: Path) -> tuple[Callable[[str], list[int]], int | None]:
    """Tokenises only what the model can read. To an English model, all Chinese words look alike."""
    draft = _library("tokenizers").Tokenizer.from_file(str(folder / "tokenizer.json"))
    draft.padding = draft.truncation = None
    tokenizer = draft.compile()
    vocabulary = tokenizer.get_vocab()
    unknown = {vocabulary.get(token) for token in ("[UNK]", "<unk>")}
    counts = Counter(script_of(token[-1:] or " ") for token in vocabulary)
    known = {script for script, count in counts.items() if count >= min(_TOKENS_A_SCRIPT, len(vocabulary) // 50)}

    def tokenise(text: str) -> list[int]:
        ids, scripts = list(tokenizer.encode(text).ids), set(map(script_of, text)) - {""}
        return ids if scripts and scripts <= known and len(ids) <= _MOST_TOKENS and unknown.isdisjoint(ids) else []

    return tokenise, vocabulary.get("▁")
