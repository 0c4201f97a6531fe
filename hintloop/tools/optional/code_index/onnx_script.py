"""Embeds with an ONNX model: `onnx_script.py MODEL CACHE`, with a JSON line in and out for a batch.

It is a process of its own so that it can be stopped at any moment, gives its memory back, and can
be given the variable that turns off ONNX Runtime's telemetry.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

# The 8-bit file is a quarter of the size, and faster on a processor.
_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"


def say(**message: object) -> None:
    print(json.dumps(message), flush=True)


def in_folder(folder: Path) -> tuple[str, str]:
    weights = next((folder / name for name in _FILES if (folder / name).is_file()), None)
    if not weights or not (folder / _TOKENIZER).is_file():
        raise LookupError(f"the folder needs {_TOKENIZER}, and model.onnx or onnx/model.onnx")
    return str(weights), str(folder / _TOKENIZER)


def on_hub(repository: str, cache: str) -> tuple[str, str]:
    """Once both files are here, the hub is never asked again."""
    hub = import_module("huggingface_hub")

    def find(*names: str) -> str:
        for name in names:
            if isinstance(path := hub.try_to_load_from_cache(repository, name, cache), str):
                return path
        for name in names:
            say(progress=f"Downloading {repository}/{name}")
            try:
                return str(hub.hf_hub_download(repository, name, cache_dir=cache))
            except hub.errors.RemoteEntryNotFoundError:
                continue
            except (hub.errors.LocalEntryNotFoundError, hub.errors.RepositoryNotFoundError):
                raise LookupError("the hub is out of reach, or has no such model") from None
        raise LookupError(f"it has no {' or '.join(names)}")

    return find(*_FILES), find(_TOKENIZER)


class Model:
    def __init__(self, weights: str, tokenizer: str) -> None:
        self._numpy, self._tokenizers = import_module("numpy"), import_module("tokenizers")
        runtime = import_module("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = min(max((os.cpu_count() or 1) // 2, 1), 4)
        self._session = runtime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        outputs = [made.name for made in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self._tokenizer = self._tokenizers.Tokenizer.from_file(tokenizer).compile()

    def embed(self, text: str, tokens: int) -> Any:
        """One text at a time: in a batch, an 8-bit model's answer depends on the other texts."""
        cut = self._tokenizers.Truncation(tokens)
        found = self._tokenizer.encode(text, padding=None, truncation=cut)
        rows = {
            "input_ids": found.ids,
            "attention_mask": found.attention_mask,
            "token_type_ids": found.type_ids,
        }
        feed = {name: self._numpy.array([rows[name]], "int64") for name in self._inputs}
        output = self._session.run([self._output], feed)[0][0]
        return (output.mean(axis=0) if output.ndim == 2 else output).tolist()


def main(name: str, cache: str) -> None:
    try:
        files = in_folder(Path(name)) if os.path.isabs(name) else on_hub(name, cache)
        model = Model(*files)
        for request in map(json.loads, sys.stdin):
            say(embeddings=[model.embed(text, request["tokens"]) for text in request["input"]])
    except Exception as error:
        say(error=str(error) if type(error) is LookupError else f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
