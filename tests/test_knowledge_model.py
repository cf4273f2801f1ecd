"""The embedding model, with real models from huggingface.co."""

import random
import shutil
import sys
from collections import defaultdict
from itertools import combinations

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from processes import tagtide

from benchmarks.knowledge_accuracy import everyday_pairs
from tagtide import Engine, TagtideError
from tagtide.models.knowledge.comparison import compare
from tagtide.models.knowledge.embedding import EmbeddingModel
from tagtide.models.knowledge.learning import Accuracy
from tagtide.models.knowledge.neighbours import Neighbours, quantised
from tagtide.models.spelling import Spelling
from tagtide.resources.knowledge.models import load_encoder
from tagtide.settings.dedupe import DedupeSettings

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
THRESHOLD = DedupeSettings().model_threshold


@pytest.fixture(scope="module")
def encoder():
    return load_encoder("default")


def joined(encoder, pairs, guards=True):
    return [verdict.same for verdict in compare(EmbeddingModel(encoder, THRESHOLD, guards), pairs)]


def test_vectors_equal_onnx_runtimes():
    encoder = load_encoder(ENGLISH)
    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for tag in ("jazz", "machine learning", "a long tag about photography in the mountains"):
        ids = np.array([encoder.tokenise(tag)])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        expected = session.run(None, inputs)[0][0].mean(axis=0)
        assert np.linalg.norm(encoder.encode([tag])[0] - expected) < 0.02 * np.linalg.norm(expected)


def test_spelling_and_the_default_model_reach_their_target_on_everyday_tags(encoder):
    pairs, same = everyday_pairs("test")
    either = [a or b.same for a, b in zip(joined(encoder, pairs), compare(Spelling(), pairs), strict=True)]
    precision, recall = Accuracy.of(either, same)
    assert precision >= 0.9 and recall >= 0.7


def test_guards_keep_neighbours_apart_that_the_model_alone_joins(encoder):
    pairs = [("80s", "90s"), ("iphone 14", "iphone 15"), ("八零后", "九零后"), ("小学", "中学"), ("lopez", "djent")]
    pairs += [("north korea", "south korea"), ("中国历史", "中国文学"), ("metalcore", "heavy metal")]
    assert all(joined(encoder, pairs, guards=False))
    assert not any(joined(encoder, pairs))


def test_an_english_model_leaves_other_scripts_alone():
    pairs = [("旅游", "编程"), ("中山", "山中"), ("кошка", "мошка"), ("🎷", "🎸"), ("photos", "photographs")]
    assert joined(load_encoder(ENGLISH), pairs, guards=False) == [False, False, False, False, True]


def test_synonyms_depend_on_the_two_tags_alone(encoder):
    rng, tags = random.Random(0), sorted({tag for pair in everyday_pairs("fit").pairs[::6] for tag in pair})
    assert all(map(np.array_equal, encoder.encode(tags)[::4], (encoder.encode([tag])[0] for tag in tags[::4])))

    def synonyms(found):
        holders = defaultdict(set)
        for tag, sense in found:
            holders[sense].add(tag)
        return {frozenset(pair) for group in holders.values() for pair in combinations(group, 2)}

    expected = synonyms(EmbeddingModel(encoder, THRESHOLD, True).add(tags))
    model, found = EmbeddingModel(encoder, THRESHOLD, True), []
    rng.shuffle(tags)
    for first in range(0, len(tags), 13):
        found += model.add(tags[first : first + 13])
        gone = rng.sample(tags[: first + 13], 4)
        model.forget(gone)
        found = [(tag, sense) for tag, sense in found if tag not in gone] + list(model.add(gone))
    assert synonyms(found) == expected and len(expected) > 15


def test_close_vectors_are_found_among_few_comparisons():
    rng, count = np.random.default_rng(0), 2000
    vectors = rng.normal(size=(count, 384))
    twins = vectors + 0.5 * rng.normal(size=vectors.shape)  # A cosine of about 0.89.
    index, kinds, bars = Neighbours(384), np.zeros(count, np.uint64), np.full((count, 2), 0.8)
    assert index.add(quantised(vectors), kinds, bars) == []
    found = index.add(quantised(twins), kinds, bars)
    assert all(twin - slot == count for twin, slot in found) and len(found) > 0.99 * count
    assert index.comparisons < 3 * count


@pytest.mark.parametrize("package", ["huggingface_hub", "safetensors", "threadpoolctl", "tokenizers"])
def test_a_missing_extra_is_named(monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(TagtideError, match=r"pip install 'tagtide\[embeddings\]'"):
        Engine({"dedupe.model": "default"})


def test_a_model_that_cannot_be_loaded_stops_the_run(tmp_path):
    def refusal(model):
        offline = {"HF_HUB_OFFLINE": "1"}
        result = tagtide("replay", "-", input="", settings={"dedupe.model": model}, environment=offline, status=2)
        assert f"dedupe.model: cannot load {model}" in result.stderr
        return result.stderr

    assert "no such folder" in refusal(tmp_path / "absent")
    assert "no config.json" in refusal(tmp_path)
    refusal("nobody/nothing")
    (tmp_path / "1_Pooling").mkdir()
    for name in ("config.json", "tokenizer.json", "1_Pooling/config.json"):
        shutil.copy(hf_hub_download(ENGLISH, name), tmp_path / name)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    assert "header" in refusal(tmp_path)
