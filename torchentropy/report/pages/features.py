"""The page of a table of features, with the evaluation or the model that was made from it."""

from typing import TYPE_CHECKING

from torchentropy.common.wording import sentence
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report.findings import (
    data_cautions,
    data_name,
    feature_answer,
    input_words,
    is_of_classes,
)
from torchentropy.report.pages import feature_tables, glossary
from torchentropy.report.pages.skeleton import Page, Section
from torchentropy.report.plots.classes import sample_galleries
from torchentropy.report.plots.series import course_charts
from torchentropy.report.plots.waveforms import waveform_sections

if TYPE_CHECKING:
    from torchentropy.diagnosis.evaluation.scores import Evaluation
    from torchentropy.diagnosis.model import Model


def features_page(
    overview: Overview, evaluation: "Evaluation | None", model: "Model | None"
) -> Page:
    """Results come first, then the classes if there are any, and then the course in time."""
    answer: list[str] = []
    notes: list[str] = []
    names: list[str] = []
    sections: list[Section] = []
    if evaluation or model:  # Importing the classifiers would double the time of `inspect`.
        from torchentropy.report.pages import results
    if evaluation:
        answer += results.evaluation_answer(evaluation)
        sections += results.evaluation_sections(evaluation, overview.classes)
        notes, names = evaluation.notes, [*glossary.OF_EVALUATIONS]
    if model:
        answer += [] if evaluation else results.model_answer(model)
        notes, names = [*notes, *model.notes], [*names, *glossary.OF_MODELS]
    course: list[Section] = [
        *course_charts(overview),
        *feature_tables.change_tables(overview),
        *waveform_sections(overview),
    ]
    sample: list[Section] = [*sample_galleries(overview), *feature_tables.class_tables(overview)]
    sections += sample + course if is_of_classes(overview) else course + sample
    sections += [
        feature_tables.settings_table(overview),
        feature_tables.recording_table(overview),
        glossary.terms_table(*names, *glossary.OF_FEATURES),
    ]
    title = "Evaluation" if evaluation else "Model" if model else "Features"
    # A result's own notes tell what was left out of it.
    cautions = map(sentence, notes) if answer else data_cautions(overview)
    return Page(
        f"{title} of {data_name(overview.table)}",
        answer or feature_answer(overview),
        input_words(overview),
        sections,
        [*dict.fromkeys(cautions)],
    )
