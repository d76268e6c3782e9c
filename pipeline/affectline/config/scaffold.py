"""Writing a first affectline.toml."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit

from affectline.config.project_file import FILE_NAME
from affectline.datasets.contract import Proposal
from affectline.errors import ProjectError
from affectline.features.kinds import Profile
from affectline.settings import Precision


@dataclass(frozen=True)
class Machine:
    """This machine's device, and the profile and precision that suit it."""

    device: str
    profile: Profile
    precision: Precision


def inspect_machine() -> Machine:
    from affectline.features.encoders.devices import choose_device, suitable_precision

    device = choose_device()
    return Machine(device.type, "standard" if device.type == "cuda" else "lite", suitable_precision(device))


def refuse_existing(folder: Path) -> None:
    if (path := folder / FILE_NAME).exists():
        raise ProjectError(f"{path} already exists. Edit it, or name another folder with -p.")


def write_project_file(
    folder: Path, proposals: Sequence[Proposal], profile: Profile, precision: Precision
) -> Path:
    """Writes the proposed datasets and tasks, under names that do not clash, and returns the path."""
    datasets: dict[str, Any] = {}
    tasks: dict[str, Any] = {}
    for proposal in proposals:
        family = (proposal, *proposal.others)
        # A task names its datasets as its adapter does, and one of those names may be taken by now.
        names = {}
        for member in family:
            names[member.name] = _unused(member.name, datasets)
            table = {"kind": member.settings["kind"], "path": member.path} | member.settings
            datasets[names[member.name]] = {
                key: _path_from(folder, Path(value)) if key in ("path", "labels") else value
                for key, value in table.items()
            }
        for member in family:
            for task, settings in member.tasks.items():
                renamed = {"datasets": [names[name] for name in settings.get("datasets", [member.name])]}
                tasks[_unused(task, tasks)] = renamed | settings | renamed
    document = {"datasets": datasets} | ({"tasks": tasks} if tasks else {})
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / FILE_NAME).open("x", encoding="utf-8") as file:
        file.write(f'profile = "{profile}"  # lite | standard | paper\n')
        file.write(f'precision = "{precision}"  # fp32 (exact) | bf16 | int8\n\n')
        file.write(tomlkit.dumps(document))
    return folder / FILE_NAME


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate.lower() not in map(str.lower, taken))


def _path_from(folder: Path, path: Path) -> str:
    """Returns a relative path for data in or beside the project, so that the two can move together."""
    folder, path = folder.resolve(), path.absolute()
    return os.path.relpath(path, folder) if path.is_relative_to(folder.parent) else str(path)
