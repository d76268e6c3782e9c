"""Transcribes a waveform into the columns of `transcript`, with openai-whisper."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import whisper
from torch import Tensor
from whisper.audio import HOP_LENGTH, N_FRAMES, N_SAMPLES, SAMPLE_RATE
from whisper.tokenizer import get_tokenizer

from affectline.errors import BadInputError, ProjectError
from affectline.features.contract import Arrays
from affectline.features.decoders import SpeechSpan
from affectline.features.encoders.devices import choose_device
from affectline.features.encoders.engine import InferenceEngine
from affectline.features.encoders.transcribed_lines import (
    MAX_COMPRESSION,
    TranscribedLine,
    cut_at_pauses,
    is_not_speech,
    transcribed_lines,
)
from affectline.features.encoders.whisper_weights import load_whisper
from affectline.features.weights import Weights
from affectline.settings import Precision

# A window that Whisper is surer than this to hold no speech is not decoded.
MAX_NO_SPEECH = 0.6
# Later ones are tried only on a window whose text runs in a loop.
TEMPERATURES = (0.0, 0.4, 0.8)
# Several times the pace of speech. It ends a loop in a short clip early.
TOKENS_PER_S = 16
# Detection stops once one language has the votes of about two clear windows.
DECISIVE_VOTES = 1.5

# ISO 639-1 -> Whisper's code, where they differ.
_WHISPER_CODES = {"jv": "jw", "nb": "no"}
_ISO_CODES = {"jw": "jv"}
# The transcriber hooks its cache into the model, flips a class's switch and draws on the global generator.
_ONE_AT_A_TIME = threading.Lock()


class Transcriber:
    """Transcribes spans of speech with Whisper."""

    def __init__(self, weights: Weights, precision: Precision, device: str) -> None:
        self._model = model = load_whisper(weights)
        self._tokenizer = get_tokenizer(model.is_multilingual, num_languages=max(model.num_languages, 0))
        if self._tokenizer.encoding.n_vocab != model.dims.n_vocab:
            raise ProjectError("Its vocabulary is not Whisper's")
        self._languages = self._tokenizer.all_language_codes if model.is_multilingual else ("en",)
        # Timing words takes sparse and float64 tensors, which MPS lacks.
        device = "cpu" if choose_device(device).type == "mps" else device
        # The decoder stays in fp32: it takes one token at a time, and the other products are made for many.
        self.engine = InferenceEngine(model.encoder, precision, device, max_concurrent_batches=1)
        model.to(self.engine.device).eval()
        model.encoder = _EncodeOnce(model.encoder, self.engine)
        # Weakly, or the model and this would keep each other loaded.
        model.decode = partial(Transcriber._decode_window, weakref.proxy(self))

    def encode(self, sounds: Sequence[SpeechSpan]) -> list[Arrays | BadInputError]:
        with _ONE_AT_A_TIME, torch.inference_mode():
            return [self._transcribe(sound) for sound in sounds]

    def _transcribe(self, sound: SpeechSpan) -> Arrays | BadInputError:
        if sound.language is None:
            language = self._detect_language(sound.waveform)
        elif (language := _WHISPER_CODES.get(sound.language, sound.language)) not in self._languages:
            return BadInputError(
                f"This Whisper model cannot transcribe the language '{sound.language}'. Give the samples "
                "their text, name a model that knows it, or remove `language` to have it detected."
            )
        lines = self._lines(sound, language) if language else []
        detected = _ISO_CODES.get(language, language) if lines else ""
        return {
            "text": np.array("".join(line.text for line in lines).strip()),
            "language": np.array(sound.language or detected),
            "segment_start_s": np.array([line.start_s for line in lines], np.float64),
            "segment_end_s": np.array([line.end_s for line in lines], np.float64),
            "segment_text": np.array([line.text.strip() for line in lines], str),
        }

    def _lines(self, sound: SpeechSpan, language: str) -> list[TranscribedLine]:
        lines = []
        for offset, block in cut_at_pauses(sound.waveform):
            if is_not_speech(block):
                continue
            result = whisper.transcribe(
                self._model,
                torch.tensor(block),
                language=language,
                temperature=TEMPERATURES,
                compression_ratio_threshold=MAX_COMPRESSION,
                no_speech_threshold=MAX_NO_SPEECH,
                # By default, confident text overrules "no speech", and invented text is often confident.
                logprob_threshold=None,
                # One invented line would prompt the next.
                condition_on_previous_text=False,
                # By default a line must start in a window's first second, whether or not anyone speaks.
                max_initial_timestamp=None,
                # By default brackets and notes are banned, so Whisper makes up words in place of [Music].
                suppress_tokens=str(self._tokenizer.no_speech),
                sample_len=min(
                    self._model.dims.n_text_ctx // 2, TOKENS_PER_S * (len(block) // SAMPLE_RATE + 2)
                ),
                word_timestamps=True,
                fp16=False,
            )
            lines += transcribed_lines(result["segments"], block, sound.start_s + offset / SAMPLE_RATE)
        return lines

    def _detect_language(self, waveform: np.ndarray) -> str:
        """Returns the language by the votes of the windows with speech, or "" if none has any.

        Windows are taken from the middle outwards, as titles are often sung.
        """
        if len(self._languages) == 1:
            return self._languages[0]
        votes: dict[str, float] = defaultdict(float)
        starts = range(0, len(waveform), N_SAMPLES)
        for start in sorted(starts, key=lambda start: abs(2 * start + N_SAMPLES - len(waveform))):
            if is_not_speech(window := waveform[start : start + N_SAMPLES]):
                continue
            # Padded as the transcriber pads it, so that a short clip is encoded once.
            mel = whisper.log_mel_spectrogram(torch.tensor(window), self._model.dims.n_mels, N_SAMPLES)
            mel = whisper.pad_or_trim(mel[:, : len(window) // HOP_LENGTH], N_FRAMES).to(self.engine.device)
            if (no_speech := self._no_speech(mel)) <= MAX_NO_SPEECH:
                for code, probability in self._model.detect_language(mel)[1].items():
                    votes[code] += probability * (1 - no_speech)
                if max(votes.values()) >= DECISIVE_VOTES:
                    break
        return max(sorted(votes), key=votes.__getitem__, default="")

    def _no_speech(self, mel: Tensor) -> float:
        """Returns the probability that a window [mels, 3000] holds no speech."""
        opening = torch.tensor([[self._tokenizer.sot]], device=mel.device)
        return self._model(mel[None], opening)[0, 0].softmax(dim=0)[self._tokenizer.no_speech].item()

    def _decode_window(self, mel: Tensor, options: whisper.DecodingOptions) -> whisper.DecodingResult:
        """Decodes a window for Whisper's transcriber, unless it holds no speech and would be dropped."""
        if (no_speech := self._no_speech(mel)) > MAX_NO_SPEECH:
            return whisper.DecodingResult(mel, options.language, no_speech_prob=no_speech)
        with torch.random.fork_rng(devices=[mel.device] if mel.is_cuda else []):
            torch.manual_seed(0)
            return whisper.decode(self._model, mel, options)


class _EncodeOnce(torch.nn.Module):
    """Caches the last window's encoding, which detection, decoding and word timing all ask for."""

    def __init__(self, encoder: torch.nn.Module, engine: InferenceEngine) -> None:
        super().__init__()
        self._encoder, self._engine = encoder, engine
        self._last: tuple[Tensor, Tensor] | None = None

    def forward(self, mel: Tensor) -> Tensor:
        if self._last is None or not torch.equal(mel, self._last[0]):
            self._last = self._engine.run(lambda _: (mel.clone(), self._encoder(mel.contiguous())))
        return self._last[1]
