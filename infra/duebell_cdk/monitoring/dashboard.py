"""One page of charts for a deployment."""

from collections.abc import Mapping

from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from duebell_cdk.monitoring.metrics import OwnMetrics, depth


class Charts:
    """Functions and queues may be added after the dashboard is made."""

    def __init__(
        self,
        scope: Construct,
        deployment: str,
        dead_letters: sqs.IQueue,
        server_errors: cloudwatch.Metric,
    ) -> None:
        own = OwnMetrics(deployment)

        def each(statistic: str, *names: str) -> dict[str, cloudwatch.Metric]:
            return {name: own(name, statistic) for name in names}

        def spread(name: str) -> dict[str, cloudwatch.Metric]:
            return {statistic: own(name, statistic) for statistic in ("p50", "p99", "Maximum")}

        self._queues = _chart("Messages waiting", {"Dead letters": depth(dead_letters)})
        self._functions = _chart("Function errors", {})
        # CloudFormation names it: a dashboard's name must be unique across regions too.
        self.dashboard = cloudwatch.Dashboard(scope, "Dashboard")
        self.dashboard.add_widgets(
            cloudwatch.TextWidget(markdown=f"# Duebell: {deployment}", width=24, height=1)
        )
        self.dashboard.add_widgets(
            _chart("Jobs that ended", each("Sum", "JobsSucceeded", "JobsDead", "JobsCancelled")),
            _chart("Lateness", spread("Lateness")),
            _chart("Duration", spread("Duration")),
            _chart("Failed attempts and rescues", each("Sum", "AttemptsFailed", "Rescues")),
            _chart(
                "Schedules",
                each("Sum", "MissedRuns", "LateRuns")
                | each("Maximum", "LateSchedules", "FailuresInARow"),
            ),
            _chart("Longest waits", each("Maximum", "OldestOverdue", "OldestUnstarted")),
            _chart("Sweeps", each("Sum", "Sweeps")),
            _chart("Worker queues with no worker", each("Maximum", "QueuesWithoutWorker")),
            _chart("API errors", each("Sum", "ApiErrors") | {"At the gateway": server_errors}),
            self._queues,
            self._functions,
        )

    def add_queue(self, label: str, queue: sqs.IQueue) -> None:
        self._queues.add_left_metric(depth(queue).with_(label=label))

    def add_function(self, label: str, function: lambda_.IFunction) -> None:
        self._functions.add_left_metric(function.metric_errors(label=label))


def _chart(title: str, lines: Mapping[str, cloudwatch.Metric]) -> cloudwatch.GraphWidget:
    return cloudwatch.GraphWidget(
        title=title,
        width=8,
        left=[metric.with_(label=label) for label, metric in lines.items()],
        left_y_axis=cloudwatch.YAxisProps(min=0),
    )
