from .pages.fleet import publish_fleet
from .pages.verdicts import publish_verdicts
from .publishing import how_to_open, publish

__all__ = ["how_to_open", "publish", "publish_fleet", "publish_verdicts"]
