from .publishing import how_to_open, publish, publish_fleet, publish_verdicts

__all__ = ["how_to_open", "publish", "publish_fleet", "publish_verdicts"]
