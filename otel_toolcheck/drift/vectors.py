"""Questions as vectors, so that the dot product of two says how alike they are.

A *sketch* is what is kept of one question: its hashed words, or its embedding. It holds no text and depends on no
other question, so a baseline can store it. A `Space` turns sketches into vectors.
"""

import os
import unicodedata
import zlib
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from otel_toolcheck.errors import ToolcheckError, missing_extra

Vectors = NDArray[np.float32]

_STEM = 5  # letters kept of a word, so that most inflections hash alike in any language
_HASHES = 1 << 16
_MOST_WORDS = 2048  # the width of a vector of hashed words
_ENDS = 1000  # characters read from each end of a long question
# These scripts have no spaces between words, so each character and each pair of neighbours stands for one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"([{_UNSPACED}]+)|([[\w\p{{So}}]--[{_UNSPACED}]]+)", regex.VERSION1)
_DIGIT = regex.compile(r"\d")
_MODEL_FILES = ("onnx/model.onnx", "model.onnx")


def sketch(questions: Sequence[str], embeddings: str | None = None) -> list[bytes]:
    """Each question's hashed words, or its embedding by the model that `embeddings` names."""
    texts = [text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]} {text[-_ENDS:]}" for text in questions]
    if not embeddings:
        return [_hashed_words(text) for text in texts]
    # A batch is padded to its longest text, so texts of like length go together.
    order = sorted(range(len(texts)), key=lambda place: len(texts[place]))
    embedded = dict(zip(order, _model(embeddings).embed([texts[place] for place in order], batch_size=32), strict=True))
    return [embedded[place].astype("<f2").tobytes() for place in range(len(texts))]


class Space:
    """Turns sketches into vectors. A word weighs more the rarer it is in `corpus` (TF-IDF)."""

    def __init__(self, corpus: Sequence[bytes], *, embedded: bool = False) -> None:
        self._embedded = embedded
        if embedded:
            return
        users = np.bincount(np.frombuffer(b"".join(corpus), "<u2"), minlength=_HASHES)
        self._weights = np.log((2 + len(corpus)) / (1 + users)).astype(np.float32)
        # A word that only one question has makes no two alike, so it needs no column. It still counts in the length.
        shared = np.flatnonzero(users > 1)
        kept = shared[np.argsort(-users[shared], kind="stable")[:_MOST_WORDS]]
        self._width = len(kept)
        self._columns = np.full(_HASHES, -1)
        self._columns[kept] = np.arange(len(kept))

    def vectors(self, sketches: Sequence[bytes]) -> Vectors:
        """One row for each sketch. The dot product of two different rows is their cosine."""
        if self._embedded:
            flat = np.frombuffer(b"".join(sketches), "<f2").astype(np.float32)
            return flat.reshape(len(sketches), -1 if sketches else 0)
        words = np.frombuffer(b"".join(sketches), "<u2")
        rows = np.repeat(np.arange(len(sketches)), [len(one) // 2 for one in sketches])
        weights, columns = self._weights[words], self._columns[words]
        lengths = np.sqrt(np.bincount(rows, weights**2, len(sketches)))
        matrix = np.zeros((len(sketches), self._width), np.float32)
        kept = columns >= 0
        matrix[rows[kept], columns[kept]] = (weights / lengths[rows])[kept]
        return matrix


@lru_cache(maxsize=1 << 15)  # the watch reads most questions again at its next look
def _hashed_words(text: str) -> bytes:
    words = set()
    # Numbers differ in every question and say little about its kind, so all digits are alike.
    for unspaced, word in _WORD.findall(_DIGIT.sub("0", unicodedata.normalize("NFKC", text).casefold())):
        if word:
            # Decomposed, a Korean syllable is two or three letters, and an accent can be dropped.
            letters = word if word.isascii() else regex.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
            words.add(letters[:_STEM])
        else:
            words.update(unspaced, (unspaced[at : at + 2] for at in range(len(unspaced) - 1)))
    return np.array(sorted({zlib.crc32(word.encode()) % _HASHES for word in words}), "<u2").tobytes()


@cache
def _model(name: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub import snapshot_download
    except ImportError:
        raise missing_extra("--embeddings", "embeddings") from None
    try:
        folder = Path(name).expanduser()
        if not folder.is_dir():
            folder = Path(snapshot_download(name, allow_patterns=["*.json", *_MODEL_FILES]))
        file = next((file for file in _MODEL_FILES if (folder / file).is_file()), None)
        if file is None:
            raise FileNotFoundError(f"it has no {' or '.join(_MODEL_FILES)}")
        alias = f"toolcheck/{name}"
        if all(known["model"] != alias for known in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(alias, PoolingType.MEAN, True, ModelSource(hf=name), dim=0, model_file=file)
        return TextEmbedding(alias, specific_model_path=str(folder))
    except Exception as error:  # the hub, the tokenizer and the runtime each raise their own kinds
        reason = str(error).strip().partition("\n")[0]
        raise ToolcheckError(f"cannot load the embedding model {name!r} from a folder or the hub: {reason}") from None
