"""Any Hugging Face encoder, run by PyTorch: up to a chosen layer, in bfloat16, or on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from echowell import checks
from echowell.arrays import Integers
from echowell.embeddings.encoder import Encoder, batches
from echowell.embeddings.hub import digest, fetch, locate, once_for_files
from echowell.embeddings.subwords import Pieces
from echowell.errors import EchowellError
from echowell.runtime import devices, forks
from echowell.runtime.extras import require

PRECISIONS = ("float32", "bfloat16")
WINDOW_TOKENS = 512
BATCH_TOKENS, GPU_BATCH_TOKENS = 1024, 16_384
WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
# The files of a folder that decide its vectors.
FILES = ("config.json", *WEIGHTS, "tokenizer*.json", "vocab.*", "merges.txt", "*.model")
# Parts of a model that play no part in its tokens' vectors.
UNUSED = ("pooler.", "decoder.")


@dataclass(frozen=True)
class TorchEncoder(Encoder):
    layer: int | None
    """The last layer that is run, counted from 1, or None for them all."""
    precision: str

    def __post_init__(self) -> None:
        checks.choice("precision", self.precision, PRECISIONS)

    @classmethod
    def open(cls, name: str, layer: int | None, precision: str) -> Self:
        name, revision = locate(name)
        runtime = _runtime(name, revision, layer, precision)
        return cls(name, revision, runtime.digest, runtime.width, runtime.window, layer, precision)

    def _load(self) -> "_Runtime":
        return _runtime(self.name, self.revision, self.layer, self.precision)


class _Runtime:
    def __init__(
        self, name: str, revision: str | None, layer: int | None, precision: str, device: Any
    ) -> None:
        self.torch = require("torch", extra="torch", purpose=f"the embedding {name}")
        transformers = require("transformers", extra="torch", purpose=f"the embedding {name}")
        # In a forked child, OpenMP would wait for ever for the threads that it started in the parent.
        forks.in_child(partial(self.torch.set_num_threads, 1))

        def load(kind: Any, **options: Any) -> Any:
            options |= {"revision": revision, "trust_remote_code": False}
            try:
                return kind.from_pretrained(name, local_files_only=True, **options)
            except (OSError, ValueError):
                return kind.from_pretrained(name, **options)

        with quiet(transformers):
            config = load(transformers.AutoConfig)
            if layer is not None:  # The layers above it are never built.
                config.num_hidden_layers = checks.whole("layer", layer, most=config.num_hidden_layers)
            dtype = getattr(self.torch, precision)
            model, report = load(transformers.AutoModel, config=config, dtype=dtype, output_loading_info=True)
            tokenizer = load_tokenizer(transformers, name, revision)
        # They would be drawn at random, and anew at every load.
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith(UNUSED)):
            raise ValueError(f"its files lack {len(missing)} of its weights, such as {missing[0]}")
        self.model = (model.get_encoder() if config.is_encoder_decoder else model).eval().to(device or "cpu")
        if device is None and precision == "float32":
            multiply_by_onednn(self.torch, self.model)
        self.device, self.padding = device, tokenizer.pad_token_id or 0
        self.pieces = Pieces(tokenizer.backend_tokenizer)
        positions = max(0, getattr(config, "max_position_embeddings", 0)) or WINDOW_TOKENS
        # RoBERTa and its kin number their positions from just after the padding's id.
        if (unused := getattr(getattr(model, "embeddings", None), "padding_idx", None)) is not None:
            positions -= unused + 1
        self.window = min(WINDOW_TOKENS, positions, tokenizer.model_max_length)
        self.digest = revision or digest(*_files(name, revision))
        _, self.width = self.encode(self.pieces.windows(["a"], self.window, None)[0])[0].shape

    def encode(self, windows: list[Integers]) -> list[Any]:
        vectors: dict[int, Any] = {}
        for batch in batches(windows, BATCH_TOKENS if self.device is None else GPU_BATCH_TOKENS):
            vectors.update(zip(batch, self._run([windows[index] for index in batch]), strict=True))
        return [vectors[index] for index in range(len(windows))]

    def _run(self, windows: list[Integers]) -> list[Any]:
        lengths = np.array([len(window) for window in windows])
        real = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(real.shape, self.padding)
        ids[real] = np.concatenate(windows)
        try:
            with self.torch.inference_mode():
                inputs, mask = (self.torch.as_tensor(each, device=self.device) for each in (ids, real))
                states = self.model(input_ids=inputs, attention_mask=mask.long()).last_hidden_state
                flat = states[mask].float()
        except self.torch.OutOfMemoryError:
            if len(windows) == 1:
                raise EchowellError("the GPU has no memory left for the encoder: use device='cpu'") from None
        else:
            if self.device is None:
                return np.split(flat.numpy(), np.cumsum(lengths)[:-1])
            return list(flat.split(lengths.tolist()))
        # Outside the handler, whose traceback would hold on to the memory.
        return self._run(windows[: len(windows) // 2]) + self._run(windows[len(windows) // 2 :])


def multiply_by_onednn(torch: Any, model: Any) -> None:
    """For float32 on a CPU. PyTorch would choose MKL, which leaves AVX-512 unused on AMD's processors."""

    def forward(layer: Any, inputs: Any) -> Any:
        return torch.nn.functional.linear(inputs.to_mkldnn(), layer.weight, layer.bias).to_dense()

    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512":
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                layer.forward = partial(forward, layer)


def load_tokenizer(transformers: Any, name: str, revision: str | None) -> Any:
    """Without its files, transformers builds an empty tokenizer rather than fail."""
    for local in True, False:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, revision=revision, local_files_only=local, trust_remote_code=False
        )
        if len(tokenizer) > len(tokenizer.all_special_ids) + 1:
            return tokenizer
    raise ValueError("it has no tokenizer")


@contextmanager
def quiet(transformers: Any) -> Iterator[None]:
    """It would list the weights of every layer and head that we leave out."""
    logging = transformers.utils.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def _files(name: str, revision: str | None) -> list[Path]:
    config = fetch(name, "config.json", revision)
    return [config] if revision else sorted(path for pattern in FILES for path in config.parent.glob(pattern))


def _runtime(name: str, revision: str | None, layer: int | None, precision: str) -> _Runtime:
    files = _files(name, revision)
    try:
        return once_for_files(files, _Runtime, name, revision, layer, precision, devices.current())
    except EchowellError:
        raise
    except Exception as error:  # Loading fails in many ways, with no narrower base.
        has_weights = any(path for pattern in WEIGHTS for path in files[0].parent.glob(pattern))
        if revision and isinstance(error, OSError) and not has_weights:
            # Transformers says that there are none, whatever stopped their download. This names the cause.
            fetch(name, "model.safetensors", revision)
        raise EchowellError(f"cannot load the embedding {name} as a text encoder: {error}") from error
