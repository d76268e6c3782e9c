"""Bringing a project up to date through the library alone, which is quicker than a Dagster run."""

from affectline.config.project_file import read_project_file
from affectline.extraction.snapshot import Snapshot
from affectline.extraction.writing import open_updater
from affectline.tasks.results import update_model, update_scores


def snapshot_of(root):
    return Snapshot(read_project_file(root), writable=True)


def update(root):
    snapshot = snapshot_of(root)
    with open_updater(snapshot) as updater:
        for dataset in snapshot.file.datasets:
            updater.samples(dataset)
            for feature in snapshot.features_of(dataset):
                updater.features(dataset, [feature])
        for task in snapshot.file.tasks:
            update_model(snapshot, task)
            update_scores(snapshot, task)
