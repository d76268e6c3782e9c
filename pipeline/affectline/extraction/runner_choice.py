"""The runner that a project file asks for."""

from affectline.config.project_file import ProjectFile
from affectline.runners.contract import Runner
from affectline.runners.machine import MachineRunner
from affectline.runners.ray_cluster import RayRunner
from affectline.runners.worker import WorkerSettings


def open_runner(file: ProjectFile) -> Runner:
    setup = WorkerSettings(file.options.device, file.options.decode_deadline_s)
    return (
        RayRunner(setup, file.options.ray_address) if file.options.runner == "ray" else MachineRunner(setup)
    )
