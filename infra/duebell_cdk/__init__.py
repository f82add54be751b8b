"""Deploy Duebell from a CDK app."""

from duebell_cdk.bundling import BundlingError
from duebell_cdk.consumer import Consumer
from duebell_cdk.scheduler import Scheduler

__all__ = ["BundlingError", "Consumer", "Scheduler"]
