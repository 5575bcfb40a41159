"""A sentence-embedding model in ONNX form. Only this module needs the `semantic` extra, so it is imported late."""

import atexit
import os
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

_MODEL_FILES = ("onnx/model.onnx", "model.onnx")
_MOST_TOKENS = 128
_TEXTS_AT_ONCE = 16


class Model:
    def __init__(self, name: str, folder: Path) -> None:
        """`name` is a folder, from `folder` on, or else a repository on the hub."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        import tokenizers

        model_file, tokenizer_file = _files(name, folder)
        options = onnxruntime.SessionOptions()
        # Indexing goes on beside the calls, and must leave them a core.
        options.intra_op_num_threads = max(1, min(4, (os.cpu_count() or 1) - 1))
        options.enable_cpu_mem_arena = False
        self._session = onnxruntime.InferenceSession(model_file, options, providers=["CPUExecutionProvider"])
        self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_file)).compile()
        self._padding, self._truncation = tokenizers.Padding(), tokenizers.Truncation(_MOST_TOKENS)
        # Changes when the model does, so that its cached vectors go with it.
        self.identity = f"{model_file.resolve()} {model_file.stat().st_size} {model_file.stat().st_mtime_ns}"
        self._running = threading.Lock()
        # The runtime aborts the process if Python ends while a background thread is inside it.
        atexit.register(self._running.acquire, timeout=5)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text."""
        by_length = np.argsort([len(text) for text in texts])
        batches = (by_length[start : start + _TEXTS_AT_ONCE] for start in range(0, len(texts), _TEXTS_AT_ONCE))
        vectors = np.concatenate([self._embed_batch([texts[place] for place in batch]) for batch in batches])
        return vectors[np.argsort(by_length)]

    def _embed_batch(self, texts: list[str]) -> Vectors:
        with self._running:
            encoded = self._tokenizer.encode_batch(texts, padding=self._padding, truncation=self._truncation)
            ids = np.array([each.ids for each in encoded], np.int64)
            mask = np.array([each.attention_mask for each in encoded], np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            tokens = self._session.run(None, {each.name: inputs[each.name] for each in self._session.get_inputs()})[0]
        pooled = np.einsum("bt,btd->bd", mask.astype(np.float32), tokens)
        unit: Vectors = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
        return unit


def _files(name: str, folder: Path) -> tuple[Path, Path]:
    if (local := folder / os.path.expanduser(name)).is_dir():
        candidates = [local / file for file in _MODEL_FILES]
        return next(filter(Path.exists, candidates), candidates[-1]), local / "tokenizer.json"
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, _MODEL_FILES[0])), Path(hf_hub_download(name, "tokenizer.json"))
