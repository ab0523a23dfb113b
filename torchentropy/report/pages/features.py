"""The page of a table of features, with the evaluation or the model that was made from it."""

from typing import TYPE_CHECKING

from torchentropy.common.wording import sentence
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.report.findings.answer import feature_answer
from torchentropy.report.findings.changes import is_of_classes
from torchentropy.report.findings.inputs import data_cautions, data_name, input_words
from torchentropy.report.pages import feature_tables, glossary
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.classes import sample_galleries
from torchentropy.report.plots.series import series_charts
from torchentropy.report.plots.waveforms import waveform_sections
from torchentropy.report.sections import Section

if TYPE_CHECKING:
    from torchentropy.diagnosis.evaluation.scores import Evaluation
    from torchentropy.diagnosis.model import Model


def features_page(
    overview: Overview, evaluation: "Evaluation | None", model: "Model | None"
) -> Page:
    """Make the page of some features. An evaluation or a model of them comes first on it."""
    notes: list[str] = []
    terms: list[str] = []
    sections: list[Section] = []
    if evaluation or model:  # Importing the classifiers would double the time of `inspect`.
        from torchentropy.report.pages import results
    if evaluation:
        title, answer = "Evaluation", [*results.evaluation_answer(evaluation)]
        sections += results.evaluation_sections(evaluation, overview.classes)
        notes += evaluation.notes
        terms += glossary.OF_EVALUATIONS
    elif model:
        title, answer = "Model", results.model_answer(model)
    else:
        title, answer = "Features", feature_answer(overview)
        # A result's own notes tell what was left out of it.
        notes += data_cautions(overview)
    if model:
        notes += model.notes
        terms += glossary.OF_MODELS
    sections += _data_sections(overview)
    sections.append(glossary.terms_table([*terms, *glossary.OF_FEATURES]))
    return Page(
        f"{title} of {data_name(overview.table)}",
        answer,
        input_words(overview),
        sections,
        [*dict.fromkeys(map(sentence, notes))],
    )


def _data_sections(overview: Overview) -> list[Section]:
    """Show the changes in time and the classes, first whichever the page is about."""
    of_time: list[Section] = [
        *series_charts(overview),
        *feature_tables.change_tables(overview),
        *waveform_sections(overview),
    ]
    of_classes: list[Section] = [
        *sample_galleries(overview),
        *feature_tables.class_tables(overview),
    ]
    sections = of_classes + of_time if is_of_classes(overview) else of_time + of_classes
    return [
        *sections,
        feature_tables.settings_table(overview),
        feature_tables.recording_table(overview),
    ]
