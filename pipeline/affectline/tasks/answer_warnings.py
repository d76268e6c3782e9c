"""Warnings about a model's answers."""

from collections import defaultdict

from affectline.scoring.metrics import LABEL_READERS
from affectline.tasks.scored_tests import ScoredTest

_LETTERS_SHOWN = 40


def answer_warnings(test: ScoredTest) -> list[str]:
    """Returns a warning if, with every seed, the model gives all test samples the same answer."""
    seeds = test.distinct_answers(test.plan.task.model.name)
    if test.target:
        # Each fold has a constant of its own.
        values, folds = defaultdict(set), [test.folds[test.dataset, row.id] for row in test.tested]
        for seed, answers in enumerate(seeds):
            for fold, answer in zip(folds, answers, strict=True):
                values[seed, fold].add(answer)
        if len(set(folds)) == len(folds) or any(len(own) > 1 for own in values.values()):
            return []
        what = f"one value of '{test.target}' for every test sample" + " of a fold" * (len(set(folds)) > 1)
    else:
        read = LABEL_READERS[test.plan.head]
        # Gold of one class has a warning of its own.
        gold = {frozenset(read(label or "")) for label in {row.label for row in test.tested}}
        if len(gold) == 1 or any(len(set(answers)) > 1 for answers in seeds):
            return []
        names = sorted({repr(answers[0][:_LETTERS_SHOWN]) for answers in seeds})
        what = f"{' or '.join(names)} for every test sample"
    return [f"The model answers {what}, so its score owes nothing to the features."]
