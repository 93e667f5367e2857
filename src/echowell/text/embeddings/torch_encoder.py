"""Any Hugging Face encoder, run by PyTorch: up to a chosen layer, in bfloat16, or on a GPU."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from echowell import checks
from echowell.arrays import Booleans, Integers
from echowell.errors import EchowellError, failing_as, require
from echowell.runtime import devices, threads, unpacking
from echowell.text.embeddings.encoder import Encoder, Runtime, middle_layers, prefix_for
from echowell.text.embeddings.hub import digest, fetch, locate, once_for_files
from echowell.text.embeddings.subwords import Pieces

PRECISIONS = ("float32", "bfloat16")
WINDOW_TOKENS = 512
BATCH_TOKENS, GPU_BATCH_TOKENS = 1024, 16_384
WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
# The files of a folder that decide its vectors.
FILES = ("config.json", *WEIGHTS, "tokenizer*.json", "vocab.*", "merges.txt", "*.model")
ASIDES = ("special_tokens_map.json", "added_tokens.json", "model.safetensors.index.json")
# Parts of a model that play no part in its tokens' vectors.
UNUSED = ("pooler.", "decoder.")
# Their files may hold the encoder alone, for which `AutoModel` would build and run a decoder too.
T5_FAMILY = ("t5", "mt5", "umt5")


@dataclass(frozen=True)
class TorchEncoder(Encoder):
    layer: int | None
    """The last layer that is run, counted from 1, or None for them all."""
    precision: str
    skips_final_norm: bool = False
    """Whether the norm that follows the model's top layer is left out, as it is for a lower `layer`."""
    prefix: str = ""
    checksum: str = field(default="", compare=False)
    """The loaded files' checksum, which identifies a copy. A download's `digest` is only its revision."""

    def __post_init__(self) -> None:
        checks.choice("precision", self.precision, PRECISIONS)

    @classmethod
    def open(cls, name: str, layer: int | None, precision: str, with_middle: bool = False) -> Self:
        name, revision = locate(name)
        runtime = _runtime(name, revision, layer, precision)
        identity = name, revision, runtime.digests[0], runtime.width, runtime.window
        how = layer, precision, runtime.final_norm is not None, prefix_for(name)
        middle = middle_layers(runtime.depth) if with_middle else ()
        return cls(*identity, *how, runtime.checksum, middle=middle)

    def bundled(self) -> tuple[Self, dict[str, bytes]]:
        runtime = self._open()
        folder = runtime.files[0].parent
        if not any(folder.glob(WEIGHTS[0])):
            raise EchowellError(
                f"cannot bundle the embedding {self.name}: its weights are a pickle, not safetensors. "
                + self.what_to_copy()
            )
        paths = [*runtime.files, *_matching(folder, ASIDES)]
        return replace(self, checksum=runtime.checksum), {path.name: path.read_bytes() for path in paths}

    def _open(self) -> "_Runtime":
        name, revision = self.source
        runtime = _runtime(name, revision, self.layer, self.precision)
        if self.source == self.origin or not (self.checksum or self.revision):
            self._check_unchanged(self.digest, *runtime.digests)
        elif self.checksum:
            self._check_unchanged(self.checksum, runtime.checksum)
        else:
            raise EchowellError(
                f"the model holds no checksum by which to know a copy of {self.name}: "
                "where that is in reach, load the model and save it with bundle=True"
            )
        runtime = copy(runtime)
        runtime.middle = self.middle
        if self.skips_final_norm:
            runtime.final_norm = None
        return runtime


class _Runtime(Runtime):
    def __init__(
        self, name: str, revision: str | None, layer: int | None, precision: str, device: Any
    ) -> None:
        self.torch = require("torch", extra="torch", purpose=f"the embedding {name}")
        transformers = require("transformers", extra="torch", purpose=f"the embedding {name}")
        # In a forked child, OpenMP would wait for ever for the threads that it started in the parent.
        threads.in_child(partial(self.torch.set_num_threads, 1))
        if self.torch.get_num_threads() > threads.quota():
            self.torch.set_num_threads(threads.quota())

        def load(kind: Any, **options: Any) -> Any:
            options |= {"revision": revision, "trust_remote_code": False}
            with suppress(OSError, ValueError):
                return kind.from_pretrained(name, local_files_only=True, **options)
            return kind.from_pretrained(name, **options)

        with quiet(transformers):
            config = load(transformers.AutoConfig)
            is_cut = layer is not None and layer != config.num_hidden_layers
            if is_cut:  # The layers above it are never built.
                config.num_hidden_layers = checks.whole("layer", layer, most=config.num_hidden_layers)
            is_t5, dtype = config.model_type in T5_FAMILY, getattr(self.torch, precision)
            kind = transformers.AutoModelForTextEncoding if is_t5 else transformers.AutoModel
            no_pickle = {"use_safetensors": True} if unpacking.is_unpacked(name) else {}
            model, report = load(kind, config=config, dtype=dtype, output_loading_info=True, **no_pickle)
            tokenizer = load_tokenizer(transformers, name, revision)
        # They would be drawn at random, and anew at every load.
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith(UNUSED)):
            raise ValueError(f"its files lack {len(missing)} of its weights, such as {missing[0]}")
        self.model = (model.get_encoder() if config.is_encoder_decoder else model).eval().to(device or "cpu")
        if device is None and precision == "float32":
            multiply_by_onednn(self.torch, self.model)
        self.device, self.filler = device, tokenizer.pad_token_id or 0
        self.batch_tokens, self.most_padding = (GPU_BATCH_TOKENS, math.inf) if device else (BATCH_TOKENS, 0)
        self.pieces = Pieces(tokenizer.backend_tokenizer)
        positions = max(0, getattr(config, "max_position_embeddings", 0)) or WINDOW_TOKENS
        # RoBERTa and its kin number their positions from just after the padding's id.
        if (unused := getattr(getattr(model, "embeddings", None), "padding_idx", None)) is not None:
            positions -= unused + 1
        self.window = min(WINDOW_TOKENS, positions, tokenizer.model_max_length)
        self.digests = (revision or digest(*_files(name, revision)),)
        self.files = _loaded_files(fetch(name, "config.json", revision).parent)
        self.checksum = digest(*self.files)
        self.depth: int = getattr(config, "num_hidden_layers", 1)
        self.middle: tuple[int, ...] = ()
        (probe,), self.final_norm = self.pieces.windows(["a"], self.window, None), None
        _, self.width = self.encode(probe)[0].shape
        if is_cut:
            self.final_norm = self._take_out_final_norm(probe)

    def _take_out_final_norm(self, probe: list[Integers]) -> Any:
        """Remove and return the norm that follows the top layer, as in GPT-2, T5 or ModernBERT, or None.

        Each model has its own name for it, so it is found as the last norm to run, if that is in no layer.
        """
        names = {part: name for name, part in self.model.named_modules() if "Norm" in type(part).__name__}
        ran: list[Any] = []
        hooks = [norm.register_forward_hook(lambda norm, *_: ran.append(norm)) for norm in names]
        self.encode(probe)
        for hook in hooks:
            hook.remove()
        if not ran or any(map(str.isdigit, names[ran[-1]].split("."))):  # Layers are numbered.
            return None
        self.model.set_submodule(names[ran[-1]], self.torch.nn.Identity())
        return ran[-1]

    def run(self, ids: Integers, real: Booleans) -> Iterable[Any]:
        """A batch that does not fit in the GPU's memory is run in halves."""
        with suppress(self.torch.OutOfMemoryError), self.torch.inference_mode():
            return self._states(*(self.torch.as_tensor(each, device=self.device) for each in (ids, real)))
        if not (half := len(ids) // 2):
            raise EchowellError("the GPU has no memory left for the encoder: use device='cpu'")
        return [*self.run(ids[:half], real[:half]), *self.run(ids[half:], real[half:])]

    def _states(self, ids: Any, real: Any) -> Iterable[Any]:
        given = self.model(input_ids=ids, attention_mask=real.long(), output_hidden_states=bool(self.middle))
        top = given.last_hidden_state if self.final_norm is None else self.final_norm(given.last_hidden_state)
        states = self.torch.cat([top, *(given.hidden_states[layer] for layer in self.middle)], dim=2).float()
        return list(states if self.device else states.numpy())


def multiply_by_onednn(torch: Any, model: Any) -> None:
    """Run the model's float32 linear layers by oneDNN. PyTorch's own choice, MKL, skips AVX-512 on AMD."""

    def forward(layer: Any, inputs: Any) -> Any:
        return torch.nn.functional.linear(inputs.to_mkldnn(), layer.weight, layer.bias).to_dense()

    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512":
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                layer.forward = partial(forward, layer)


def load_tokenizer(transformers: Any, name: str, revision: str | None) -> Any:
    """The model's tokenizer. Where its files are missing, transformers builds an empty one: we refuse it."""
    for local in True, False:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, revision=revision, local_files_only=local, trust_remote_code=False
        )
        if len(tokenizer) > len(tokenizer.all_special_ids) + 1:
            return tokenizer
    raise ValueError("it has no tokenizer")


@contextmanager
def quiet(transformers: Any) -> Iterator[None]:
    """Silence transformers, which would list the weights of every layer and head that we leave out."""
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
    return [config] if revision else _matching(config.parent, FILES)


def _loaded_files(folder: Path) -> list[Path]:
    """The `FILES` that transformers loads from a folder. Copies differ in which other files they hold."""
    weights = _matching(folder, WEIGHTS[:1]) or _matching(folder, WEIGHTS[1:])
    vocabulary = _matching(folder, ["tokenizer.json"]) or _matching(folder, FILES[-3:])
    return [*_matching(folder, ["config.json", "tokenizer_config.json"]), *vocabulary, *weights]


def _matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _runtime(name: str, revision: str | None, layer: int | None, precision: str) -> _Runtime:
    files = _files(name, revision)
    with failing_as(f"cannot download or load the embedding {name} as a text encoder"):
        return once_for_files(files, _Runtime, name, revision, layer, precision, devices.current())
