"""Tells the webhook what an operator must know."""

from cdc_assets.model.errors import Problem
from cdc_assets.replicator.project import Replicator


def notify(replicator: Replicator) -> None:
    """Send what is due. Never raises."""


def notify_failure(replicator: Replicator, problem: Problem) -> None:
    """Send one alert without the state store. Never raises."""
