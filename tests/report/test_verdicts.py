"""The order in which the page of a diagnosis tells its recordings."""

import pytest

from torchentropy.common.notes import Note
from torchentropy.diagnosis.verdicts import Reason, Verdict
from torchentropy.report.pages.verdicts import verdicts_page
from torchentropy.report.plots.style import drawing


@pytest.mark.parametrize("known_shape", [None, "normal"])
def test_a_rise_is_told_before_larger_falls(known_shape):
    verdicts = [
        Verdict(
            name,
            "normal",
            reasons=[Note(Reason.LEVEL, "off", decibels=decibels)],
            known_shape=known_shape,
        )
        for name, decibels in {"idle": -20, "stopped": -40, "failing": 12}.items()
    ]
    with drawing():
        _, first, *_ = verdicts_page(verdicts, None).answer
    assert first.startswith("failing ")
    assert "needs a look" in first
