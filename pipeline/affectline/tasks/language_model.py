"""Finding a task's language model, and naming it by its content, without torch."""

from dataclasses import dataclass, replace
from importlib.util import find_spec

from affectline.config.project_file import ProjectFile
from affectline.errors import ProjectError
from affectline.extraction.snapshot import Snapshot
from affectline.features.text import TextExtractor
from affectline.features.weights import Weights, WeightsMissingError, find_weights
from affectline.store.parts import provenance_of, read_if_whole

COMPANIONS = (
    *TextExtractor.companions,
    *("tekken.json", "tokenizer.model.*", "chat_template.*", "generation_config.json"),
)
PEFT_MISSING = "`language` needs peft. Run `pip install 'affectline[language]'`."


@dataclass(frozen=True)
class LanguageModel:
    # None if it is not on this machine.
    weights: Weights | None
    digest: str


def language_weights(file: ProjectFile, name: str, *, download: bool) -> Weights:
    """Of the task with this name."""
    try:
        return find_weights(
            file.root, file.tasks[name].language_model, companions=COMPANIONS, download=download
        )
    except ProjectError as error:
        raise type(error)(f"tasks.{name}.language_model: {error}") from error


def find_language_model(snapshot: Snapshot, name: str, *, download: bool) -> LanguageModel:
    """Without `download`, one that is not here is taken to be what the store last tuned under its name."""
    model = snapshot.file.tasks[name].language_model
    if download and not find_spec("peft"):
        raise ProjectError(f"tasks.{name}: {PEFT_MISSING}")
    try:
        weights = language_weights(snapshot.file, name, download=download)
        hashes = [snapshot.model_hashes.stamp_and_sha256(path)[1] for path in weights.files]
    except WeightsMissingError:
        if download:
            raise
        return LanguageModel(None, _last_tuned(snapshot, model))
    except OSError as error:
        raise ProjectError(f"tasks.{name}.language_model: {error}") from error
    snapshot.model_hashes.save()
    # A chat template that is renamed to chat_template.old is no longer read.
    return LanguageModel(weights, replace(weights, names_matter=True).digest(hashes))


def _last_tuned(snapshot: Snapshot, model: str) -> str:
    paths = [model.predictions for model in snapshot.file.store.all_models()]
    stored = [provenance_of(part.schema) for path in paths if (part := read_if_whole(path, ["fold"]))]
    tuned = [
        (own["written_at"], own["language_model"])
        for own in stored
        if "language_model" in own and own["task"]["language_model"] == model
    ]
    return max(tuned)[1] if tuned else "unknown"
