"""Features of new files. They go to the store like any others, but no dataset's index names them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from affectline.errors import AffectlineError, StaleError
from affectline.extraction.survey import Survey
from affectline.extraction.updater import Updater
from affectline.samples import Sample

_TITLE = "new files"


class Visitor(Updater):
    def analyse(self, name: str, files: Sequence[Sample]) -> list[dict[str, Any] | AffectlineError]:
        return self._surveys([name], files, {})[name].outcomes()

    def transcribed(self, samples: Sequence[Sample]) -> tuple[list[Sample], Mapping[str, str]]:
        """The samples with text where they had none, and id -> why that failed."""
        if (survey := self.surveys(["transcript"], samples, {}).get("transcript")) is None:
            return list(samples), {}
        rows = survey.rows(["text"])
        texts = [replace(own, text=rows[own.id]["text"]) if own.id in rows else own for own in samples]
        return texts, survey.failures()

    def surveys(
        self, features: Sequence[str], samples: Sequence[Sample], recipes: Mapping[str, Any]
    ) -> dict[str, Survey]:
        """Of the features that any sample may have. `recipes` are those that a model was trained with."""
        wanted = [name for name in features if any(self.snapshot.extractor(name).sources(samples))]
        surveys: dict[str, Survey] = {}
        for names in self.snapshot.steps(wanted):
            surveys |= self._surveys(names, samples, recipes)
        return surveys

    def _surveys(
        self, names: Sequence[str], samples: Sequence[Sample], recipes: Mapping[str, Any]
    ) -> dict[str, Survey]:
        work = {name: self.plan(name, samples) for name in names}
        for name, (survey, _) in work.items():
            # A project without its media counts as up to date whichever weights this machine has.
            if name in recipes and survey.cache.recipe["weights"] != recipes[name]["weights"]:
                raise StaleError(
                    f"The weights of features.{name} on this machine are not those that the model was "
                    "trained with. Name those in the project file, or train again with `affectline run`."
                )
        return self.compute(_TITLE, work)
