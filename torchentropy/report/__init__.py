"""Figures of features and evaluations, as TensorBoard runs and as one HTML page."""

from torchentropy.report.fleet import publish_fleet
from torchentropy.report.publishing import how_to_open, publish

__all__ = ["how_to_open", "publish", "publish_fleet"]
