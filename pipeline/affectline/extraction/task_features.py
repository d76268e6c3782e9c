"""Which features a task needs."""

from affectline.config.project_file import require_known
from affectline.errors import ProjectError, did_you_mean
from affectline.extraction.state import ProjectState


def task_features(state: ProjectState, name: str) -> list[tuple[str, str]]:
    """Returns the (dataset, feature) pairs that a task learns from."""
    require_known("task", name, state.file.tasks)
    task = state.file.tasks[name]
    pairs = [
        (dataset, feature)
        for dataset in task.datasets
        for feature in state.dataset(dataset).features
        if state.file.extractor(feature).pooled_columns
    ]
    offered = dict.fromkeys(feature for _, feature in pairs)
    transcripts = []
    if task.model.reads_words:
        # "text" stands for the words themselves. It reads an embedding of them only if the task names one.
        offered["text"], named = None, set(task.features or ()) - {"text"}
        pairs = [pair for pair in pairs if state.file.extractor(pair[1]).kind != "text" or pair[1] in named]
        if task.reads_words:
            transcripts = [
                (owner, "transcript") for owner in task.datasets if state.dataset(owner).upstream_of("text")
            ]
    for feature in task.features or ():
        if feature not in offered:
            raise ProjectError(
                f"tasks.{name}.features: its datasets have no '{feature}' to learn from. "
                + did_you_mean(feature, offered)
            )
    return [pair for pair in pairs if task.features is None or pair[1] in task.features] + transcripts
