"""From a model's name to the files that define it, without importing torch once they are on disk."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal

from affectline.errors import ProjectError, nearest
from affectline.features.open_clip_names import catalogue_path, open_clip_catalogue
from affectline.store.keys import digest

OPEN_CLIP_CONFIG = "open_clip_config.json"
CONFIG = "config.json"
# In order of preference; the first that matches is the only one downloaded, hashed and loaded.
_OPEN_CLIP_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.safetensors", "open_clip_*.bin")
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors", "pytorch_model.bin", "pytorch_model-*-of-*.bin")
_SHARD_LISTS = ("model.safetensors.index.json", "pytorch_model.bin.index.json")
# Downloaded whatever the model is wanted for, since the next use takes what is on disk to be complete.
_SMALL_FILES = ("*.json", "*.jinja", "*.txt", "*.model")
_PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")


class WeightsMissingError(ProjectError):
    """The named weights are not on this machine."""


@dataclass(frozen=True)
class Weights:
    # A folder, or a single checkpoint.
    location: Path
    # Every file that decides the model's output, the checkpoint last.
    files: tuple[Path, ...]
    # For a bare open_clip checkpoint, the arguments of `create_model` that its own folder would have given.
    open_clip: dict[str, Any] | None = None
    # Whether the files' names within the folder count, as well as their content.
    names_matter: bool = False

    def digest(self, hashes: Sequence[str]) -> str:
        """What a recipe says of these weights, given the hash of each of their files."""
        content = [hashes, self.open_clip]
        if self.names_matter:
            content.append([path.relative_to(self.location).as_posix() for path in self.files])
        return digest(content)

    @property
    def library(self) -> Literal["open_clip", "timm", "transformers", "checkpoint"]:
        if self.open_clip or (self.location / OPEN_CLIP_CONFIG).is_file():
            return "open_clip"
        if self.location.is_file():
            return "checkpoint"
        return "timm" if "architecture" in self.config() else "transformers"

    def config(self) -> dict[str, Any]:
        try:
            return json.loads((self.location / CONFIG).read_bytes())
        except ValueError as error:
            raise ProjectError(f"{self.location / CONFIG} is not JSON ({error}). Save it again.") from error


def local_path(root: Path, name: str) -> Path:
    return root / Path(name).expanduser()


def find_weights(
    root: Path, model: str, pretrained: str | None = None, *, companions: Sequence[str], download: bool
) -> Weights:
    """`model` is a folder or file, an open_clip architecture, or a name on the Hugging Face hub."""
    path = local_path(root, model)
    if pretrained is not None or ("/" not in model and not path.exists()):
        # Making the catalogue imports torch, which reading must not. Any run with this name has made it.
        if not download and not catalogue_path().exists():
            raise WeightsMissingError(f"'{model}' has not been downloaded.")
        if pretrained is not None or model in open_clip_catalogue():
            return _open_clip_weights(root, model, pretrained, download)
    if path.is_file():
        return Weights(path, (path,))
    if path.is_dir():
        return _folder_weights(path, companions)
    if model.startswith((".", "/", "~")) or model.count("/") > 1:
        raise WeightsMissingError(f"{path} does not exist. Name a model's folder, or a model on the hub.")
    return _hub_weights(model.removeprefix("hf-hub:"), companions, download)


def _choose(names: Iterable[str], companions: Sequence[str]) -> tuple[list[str], list[str]]:
    """Of a model's files, those that describe it and those that hold its weights."""
    names = sorted(name for name in names if "/" not in name)

    def matching(*patterns: str) -> list[str]:
        return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]

    preferences: tuple[str, ...]
    if OPEN_CLIP_CONFIG in names:
        descriptions, preferences = matching(OPEN_CLIP_CONFIG, *companions), _OPEN_CLIP_WEIGHTS + _WEIGHTS
    else:
        descriptions, preferences = matching(CONFIG, *_SHARD_LISTS, *companions), _WEIGHTS
    return descriptions, next(filter(None, map(matching, preferences)), [])


def _folder_weights(folder: Path, companions: Sequence[str]) -> Weights:
    descriptions, checkpoints = _choose(
        (path.name for path in folder.iterdir() if path.is_file()), companions
    )
    if not checkpoints or not {CONFIG, OPEN_CLIP_CONFIG} & set(descriptions):
        raise WeightsMissingError(
            f"{folder} is not a model's folder: it needs {CONFIG} with model.safetensors, "
            f"or {OPEN_CLIP_CONFIG} with open_clip_model.safetensors."
        )
    # The last field of a shard's name is how many there are.
    if "-of-" in checkpoints[0] and not Path(checkpoints[0]).stem.endswith(f"-{len(checkpoints):05d}"):
        raise WeightsMissingError(
            f"{folder} lacks some of the shards that go with {checkpoints[0]}. Copy them."
        )
    weights = Weights(folder, tuple(folder / name for name in descriptions + checkpoints))
    if weights.library == "transformers" and companions and not set(descriptions) - {CONFIG, *_SHARD_LISTS}:
        raise WeightsMissingError(f"{folder} has no {companions[0]}. Save it beside the model.")
    return weights


def _hub_weights(repository: str, companions: Sequence[str], download: bool) -> Weights:
    import huggingface_hub as hub

    try:
        # What is on disk wins: a rerun needs no network, and a change on the hub alters no feature.
        for config in (OPEN_CLIP_CONFIG, CONFIG):
            if isinstance(cached := hub.try_to_load_from_cache(repository, config), str):
                return _folder_weights(Path(cached).parent, companions)
    except (WeightsMissingError, hub.errors.HFValidationError):
        pass
    if not download:
        raise WeightsMissingError(f"'{repository}' has not been downloaded.")
    with _downloading(repository):
        descriptions, checkpoints = _choose(hub.list_repo_files(repository), (*companions, *_SMALL_FILES))
        # Weights come last, so that an interrupted download never looks complete.
        hub.snapshot_download(repository, allow_patterns=descriptions)
        folder = hub.snapshot_download(repository, allow_patterns=descriptions + checkpoints)
    return _folder_weights(Path(folder), companions)


def hub_file(repository: str, name: str, *, download: bool) -> Path:
    """A model that is a single file on the Hugging Face hub. As for any other, what is on disk wins."""
    import huggingface_hub as hub
    from huggingface_hub.errors import HFValidationError

    with suppress(HFValidationError):
        if isinstance(cached := hub.try_to_load_from_cache(repository, name), str):
            return Path(cached)
    if not download:
        raise WeightsMissingError(f"'{repository}' has not been downloaded.")
    with _downloading(repository):
        return Path(hub.hf_hub_download(repository, name))


@contextmanager
def _downloading(repository: str) -> Iterator[None]:
    try:
        yield
    # The hub's client passes on its HTTP library's exceptions, which share no base class with its own.
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise WeightsMissingError(
            f"'{repository}' is not a local folder and could not be downloaded from the Hugging Face hub "
            f"({cause}). Check the name and the connection, or download it elsewhere and name its folder."
        ) from error


def _open_clip_weights(root: Path, architecture: str, pretrained: str | None, download: bool) -> Weights:
    catalogue = open_clip_catalogue()
    if architecture not in catalogue:
        closest = nearest(architecture, catalogue, list_all=False)
        raise ProjectError(f"`pretrained` needs an open_clip architecture, not '{architecture}'. {closest}")
    arguments: dict[str, Any] = {"model_name": architecture}
    if pretrained and (path := local_path(root, pretrained)).is_file():
        return Weights(path, (path,), arguments)

    tags = catalogue[architecture]
    tag = pretrained or (next(iter(tags)) if len(tags) == 1 else "openai")
    if tag not in tags:
        wrong = f"'{pretrained}' is neither" if pretrained else "without it the weights would be random"
        raise WeightsMissingError(
            f"{architecture} needs `pretrained`, a checkpoint file or a tag; {wrong}. {nearest(tag, tags)}"
        )
    release = tags[tag]
    repository, _, file_name = release.get("hf_hub", "").rpartition("/")
    if not repository or file_name:
        raise WeightsMissingError(
            f"{architecture} '{tag}' has no folder on the hub. Download it and set `pretrained` to the file."
        )
    checkpoint = _hub_weights(repository, (), download).files[-1]
    # open_clip only warns when OpenAI's weights meet an architecture without QuickGELU.
    arguments["force_quick_gelu"] = release.get("quick_gelu", False)
    arguments["force_preprocess_cfg"] = {key: release[key] for key in _PREPROCESSING if key in release}
    return Weights(checkpoint, (checkpoint,), arguments)
