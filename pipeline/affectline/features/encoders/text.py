"""Encodes a line of text into its embedding. Only windows of equal length share a pass, so none is padded."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from affectline.errors import BadInputError, ProjectError
from affectline.features.contract import Arrays
from affectline.features.encoders.engine import InferenceEngine
from affectline.features.encoders.loading import load_open_clip, load_transformers, open_clip_name
from affectline.features.encoders.pooling import layer_columns, moments
from affectline.features.layer_settings import Layers, number_layers
from affectline.features.weights import Weights
from affectline.settings import Precision

MAX_CHARACTERS = 1_000_000
# For models with relative positions, which state no limit of their own.
DEFAULT_WINDOW_TOKENS = 512
_NO_TOKEN = "the model's tokenizer finds no token in the text; correct or remove it"


@dataclass(frozen=True)
class Window:
    """As many token ids as fit the model's context, and which of their states are pooled."""

    ids: list[int]
    # Tokens outside of these are read, but left out of the mean.
    start: int = 0
    stop: int | None = None
    # A prompt's mask token, whose own state follows the mean.
    mask_index: int | None = None

    def pool(self, states: Tensor) -> Tensor:
        """Pools states [T, D] to their mean [D], followed by the mask token's state [D] if there is one."""
        mean = states[self.start : self.stop].mean(dim=0)
        return mean if self.mask_index is None else torch.cat([mean, states[self.mask_index]])

    def __len__(self) -> int:
        return len(self.ids)


Windows = list[Window]
# Embeddings [B, D], and for each of the B windows the `moments` of each of `layers`.
Embedded = tuple[Tensor, list[list[Tensor]]]


class TextEncoder(ABC):
    """The base of the text encoders: it cuts lines into windows of tokens, and embeds them in batches."""

    engine: InferenceEngine
    reads_context = False
    # The tokenizer's mask token, if prompts can be used.
    mask: str | None = None

    def tokenize(
        self, text: str, before: Sequence[str] = (), name: str = "", around: Sequence[str] = ()
    ) -> Windows:
        """Returns the text's token ids, in as many windows as the model's context needs.

        The lines `before` it and its speaker's `name` come first, as far as they fit in one window with it.
        `around` is a prompt: the words before the text, between it and the mask token, and after that.
        """
        if len(text) > MAX_CHARACTERS:
            raise BadInputError(f"the text is over the limit of {MAX_CHARACTERS:,} characters; split it")
        if around:
            return self._prompted(text, before, around)
        windows = self._windows(text)
        if len(windows) == 1 and (before or name):
            for first in range(len(before) + 1):
                if window := self._after(" ".join([*before[first:], name]).strip(), text):
                    return [window]
        return windows

    def _after(self, context: str, text: str) -> Window | None:
        """Returns the window of the text after its context, or None if there is none or it does not fit."""
        raise NotImplementedError

    def _prompted(self, text: str, before: Sequence[str], around: Sequence[str]) -> Windows:
        raise NotImplementedError

    def encode(self, texts: Sequence[Windows]) -> list[Arrays]:
        return self.engine.run(partial(self._encode, texts))

    def _encode(self, texts: Sequence[Windows], pass_tokens: int) -> list[Arrays]:
        by_length: dict[int, list[tuple[int, Window]]] = defaultdict(list)
        for row, windows in enumerate(texts):
            for window in windows:
                by_length[len(window)].append((row, window))
        weighted: list[list[np.ndarray]] = [[] for _ in texts]
        layer_moments: list[list[list[Tensor]]] = [[] for _ in texts]
        for length, members in sorted(by_length.items()):
            step = max(1, pass_tokens // length)
            ids = self.engine.upload(torch.tensor([window.ids for _, window in members]))
            same_length = [window for _, window in members]
            chunks = [
                self._embed(ids[at : at + step], same_length[at : at + step])
                for at in range(0, len(ids), step)
            ]
            vectors = torch.cat([embeddings for embeddings, _ in chunks]).cpu().numpy()
            by_window = [layers for _, chunk in chunks for layers in chunk]
            for (row, _), vector, layers in zip(members, vectors, by_window, strict=True):
                weighted[row].append(vector * np.float32(length / sum(map(len, texts[row]))))
                layer_moments[row].append(layers)
        # A text's windows were embedded in order of length.
        return [
            {"embedding": np.sum(weighted[row], axis=0)}
            | layer_columns(layer_moments[row], sorted(map(len, windows)))
            for row, windows in enumerate(texts)
        ]

    @abstractmethod
    def _windows(self, text: str) -> Windows: ...

    @abstractmethod
    def _embed(self, ids: Tensor, windows: Sequence[Window]) -> Embedded:
        """Embeds windows of equal length, whose `ids` are [B, T]."""


class _LayerReached(Exception):
    """Carries a layer's input out of the forward pass, so that the layers above it never run."""


class TransformersText(TextEncoder):
    """Embeds text as the mean of one layer's tokens or, with a CLIP-like model, as that model does."""

    def __init__(
        self, weights: Weights, layer: int | None, layers: Layers, precision: Precision, device: str
    ) -> None:
        from transformers import AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(weights.location, trust_remote_code=False)
        # Given no vocabulary file, transformers builds a tokenizer that knows only its special tokens.
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise ProjectError("Its tokenizer has no vocabulary")
        for name in self._tokenizer.vocab_files_names.values():
            if (path := weights.location / name).is_file() and path not in weights.files:
                raise ProjectError(f"Its tokenizer reads {name}, a kind of file that the cache cannot follow")
        model = load_transformers(weights)
        self._projection = getattr(model, "text_projection", None)
        self._tower = getattr(
            model, "text_model", model.get_encoder() if model.config.is_encoder_decoder else model
        )
        positions = getattr(self._tower.config, "max_position_embeddings", DEFAULT_WINDOW_TOKENS)
        # RoBERTa's positions start after its padding index.
        padding = getattr(getattr(self._tower, "embeddings", None), "padding_idx", None)
        self._window_tokens = min(
            self._tokenizer.model_max_length, positions - (padding + 1 if padding else 0)
        )
        self._layer = -1
        self._layers: tuple[int, ...] = ()
        if layer is not None or layers:
            self._choose_layers(layer, layers)
        self.reads_context = self._projection is None
        self.mask = self._tokenizer.mask_token if self.reads_context else None
        self.engine = InferenceEngine(
            torch.nn.ModuleList(filter(None, [self._tower, self._projection])), precision, device
        )

    def _choose_layers(self, layer: int | None, layers: Layers) -> None:
        depth = self._tower.config.num_hidden_layers
        self._layer, self._layers = number_layers(layer, layers, depth)
        if self._layer < depth:
            self._projection = None
            if not self._layers:
                self._stop_at(self._layer, depth)

    def _stop_at(self, layer: int, depth: int) -> None:
        stacks = (module for module in self._tower.modules() if isinstance(module, torch.nn.ModuleList))
        if (stack := next((stack for stack in stacks if len(stack) == depth), None)) is None:
            raise ProjectError("Its layers are not separate modules, so `layer` cannot be used")
        stack[layer].register_forward_pre_hook(_stop, with_kwargs=True)

    def _windows(self, text: str) -> Windows:
        marked = self._tokenizer(text, return_special_tokens_mask=True, verbose=False)
        ids, special = marked["input_ids"], marked["special_tokens_mask"]
        if not ids:
            raise BadInputError(_NO_TOKEN)
        if len(ids) <= self._window_tokens:
            return [Window(ids)]
        first, last = special.index(0), len(ids) - special[::-1].index(0)
        body, room = ids[first:last], self._window_tokens - first - (len(ids) - last)
        return [Window(ids[:first] + body[at : at + room] + ids[last:]) for at in range(0, len(body), room)]

    def _after(self, context: str, text: str) -> Window | None:
        if not context:
            return None
        pair = self._tokenizer(context, text, verbose=False)
        if len(pair["input_ids"]) > self._window_tokens or 1 not in pair.sequence_ids():
            return None
        return Window(pair["input_ids"], pair.sequence_ids().index(1))

    def _prompted(self, text: str, before: Sequence[str], around: Sequence[str]) -> Windows:
        opening, middle, closing = " ".join([*before, around[0]]), around[1], around[2]
        tokens = self._tokenizer(
            f"{opening}{text}{middle}{self.mask}{closing}", return_offsets_mapping=True, verbose=False
        )
        if len(tokens["input_ids"]) > self._window_tokens:
            if before:
                return self._prompted(text, before[1:], around)
            if len(text) < 2:
                raise BadInputError(
                    "the prompt alone fills the model's context; shorten it or the speaker's name"
                )
            cut = text.rfind(" ", len(text) // 4, len(text) // 2) + 1 or len(text) // 2
            return self._prompted(text[:cut], (), around) + self._prompted(text[cut:], (), around)
        # By position, since the line itself may spell the mask.
        start, stop = len(opening), len(opening) + len(text)
        line_tokens = [
            at for at, (first, last) in enumerate(tokens["offset_mapping"]) if last > start and first < stop
        ]
        if not line_tokens:
            raise BadInputError(_NO_TOKEN)
        return [
            Window(
                tokens["input_ids"],
                line_tokens[0],
                line_tokens[-1] + 1,
                tokens.char_to_token(stop + len(middle)),
            )
        ]

    def _embed(self, ids: Tensor, windows: Sequence[Window]) -> Embedded:
        try:
            result = self._tower(input_ids=ids, **({"output_hidden_states": True} if self._layers else {}))
        except _LayerReached as reached:
            return _pool(reached.args[0], windows), [[] for _ in windows]
        states, layers = result.last_hidden_state, []
        if self._layers:
            # In some models the last of `hidden_states` has not had the final norm.
            hidden = [*result.hidden_states[:-1], states]
            if [layer.shape for layer in hidden] != [states.shape] * (
                self._tower.config.num_hidden_layers + 1
            ):
                raise ProjectError(
                    f"The layers of {type(self._tower).__name__} differ in shape. Remove `layers`."
                )
            states, layers = hidden[self._layer], [hidden[layer] for layer in self._layers]
        embeddings = (
            _pool(states, windows) if self._projection is None else self._projection(result.pooler_output)
        )
        return embeddings, [
            [moments(layer[at, window.start : window.stop]) for layer in layers]
            for at, window in enumerate(windows)
        ]


def _pool(states: Tensor, windows: Sequence[Window]) -> Tensor:
    """[B, T, D] -> [B, D]"""
    return torch.stack([window.pool(own) for own, window in zip(states, windows, strict=True)])


def _stop(_: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    raise _LayerReached(args[0] if args else kwargs["hidden_states"])


class OpenClipText(TextEncoder):
    """Embeds text with an open_clip model's `encode_text`."""

    def __init__(
        self, weights: Weights, layer: int | None, layers: Layers, precision: Precision, device: str
    ) -> None:
        import open_clip

        if layer is not None or layers:
            raise ProjectError(f"`{'layers' if layers else 'layer'}` does not apply to an open_clip model")
        self._tokenizer = open_clip.get_tokenizer(open_clip_name(weights))
        if not isinstance(self._tokenizer, open_clip.SimpleTokenizer):
            raise ProjectError(
                "Of open_clip's text towers, only those with CLIP's own tokenizer are supported"
            )
        self._model = load_open_clip(weights)
        del self._model.visual
        self.engine = InferenceEngine(self._model, precision, device)

    def _windows(self, text: str) -> Windows:
        body, room = self._tokenizer.encode(text), self._tokenizer.context_length - 2
        start, end = self._tokenizer.sot_token_id, self._tokenizer.eot_token_id
        return [Window([start, *body[at : at + room], end]) for at in range(0, max(len(body), 1), room)]

    def _embed(self, ids: Tensor, windows: Sequence[Window]) -> Embedded:
        filled = torch.nn.functional.pad(ids, (0, self._tokenizer.context_length - ids.shape[1]))
        return self._model.encode_text(filled), [[] for _ in windows]


def load_text_encoder(
    weights: Weights, layer: int | None, layers: Layers, precision: Precision, device: str
) -> TextEncoder:
    if weights.library not in ("transformers", "open_clip"):
        raise ProjectError("It is not a text model of transformers or open_clip")
    return (OpenClipText if weights.library == "open_clip" else TransformersText)(
        weights, layer, layers, precision, device
    )
