"""The metrics that alarms and the dashboard read."""

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_sqs as sqs

PERIOD = Duration.minutes(5)


class OwnMetrics:
    """Names what `duebell.runtime.telemetry.cloudwatch` writes; a test holds the two together."""

    def __init__(self, deployment: str) -> None:
        self._deployment = deployment

    def __call__(self, name: str, statistic: str, period: Duration = PERIOD) -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace="Duebell",
            metric_name=name,
            dimensions_map={"service": self._deployment},
            statistic=statistic,
            period=period,
        )


def depth(queue: sqs.IQueue) -> cloudwatch.Metric:
    return queue.metric_approximate_number_of_messages_visible(statistic="Maximum", period=PERIOD)


def arrivals(dead_letters: sqs.IQueue) -> cloudwatch.MathExpression:
    """New messages, whatever the queue holds already, with no help from anyone's logs."""
    # `sent` counts dead jobs from any process, but not what SQS moves in, which only adds depth.
    # SQS reports nothing for a queue that has been empty and idle for six hours.
    return cloudwatch.MathExpression(
        expression="MAX([FILL(sent, 0), DIFF(FILL(depth, 0))])",
        using_metrics={
            "sent": dead_letters.metric_number_of_messages_sent(statistic="Sum"),
            "depth": depth(dead_letters),
        },
        label="New dead letters",
        period=PERIOD,
    )
