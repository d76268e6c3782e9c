"""The page's text. Jinja escapes every value, and the page has no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from affectline.extraction.snapshot import Snapshot
from affectline.outputs.report import wording
from affectline.outputs.report.coverage import FAILURES_SHOWN, coverage_of
from affectline.outputs.report.methods import Methods
from affectline.outputs.report.results import results_of
from affectline.outputs.report.timelines import LINES_PER_PAGE, timelines_of
from affectline.tasks.results import summarise_suites


def render(snapshot: Snapshot) -> str:
    coverages = [coverage_of(snapshot, dataset) for dataset in snapshot.file.datasets]
    results, problems = results_of(snapshot)
    listed = [own for own in coverages if own.sample_count]
    timelines = [
        timelines_of(snapshot, own.dataset, own.finished, results, LINES_PER_PAGE // len(listed))
        for own in listed
    ]
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "clock": wording.clock,
        "counted": wording.counted,
        "metric": wording.metric_title,
        "number": "{:,}".format,
        "short": wording.short,
    }
    return environment.get_template("page.html").render(
        title=snapshot.file.root.name,
        coverages=coverages,
        results=results,
        problems=problems,
        suites=summarise_suites([scored.summary for result in results for scored in result.scored]),
        timelines=timelines,
        methods=Methods(snapshot, coverages, results),
        wording=wording,
        failures_shown=FAILURES_SHOWN,
    )
