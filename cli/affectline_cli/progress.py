"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.text import Text

from affectline.progress import LOG_EVERY_S
from affectline_cli.console import err


class _RateColumn(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        # Rich's own leaves out the wait for the first result, and is None if all arrived at once.
        speed = task.completed / task.finished_time if task.finished_time else task.speed
        return Text(
            f"{speed:.{2 if speed < 10 else 0}f}/s" if speed else "starting", style="progress.data.speed"
        )


@contextmanager
def show_progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=24),
        bars.MofNCompleteColumn(),
        _RateColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=err,
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=120,
    )
    task = display.add_task(title, total=total)
    logged_at_s = time.monotonic()

    def advance(count: int) -> None:
        nonlocal logged_at_s
        display.advance(task, count)
        if not err.is_terminal and time.monotonic() - logged_at_s > LOG_EVERY_S:
            logged_at_s = time.monotonic()
            err.print(display.get_renderable())

    with display:
        yield advance
