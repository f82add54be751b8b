"""Where alarms go."""

import re

from aws_cdk import Annotations, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct


def check_recipients(topic: object, email: object) -> None:
    if topic is not None and not hasattr(topic, "topic_arn"):
        raise TypeError(f"alarm_topic: {topic!r} is not a topic; for an ARN, use from_topic_arn")
    if getattr(topic, "fifo", False):
        raise ValueError("alarm_topic: CloudWatch cannot publish to a FIFO topic")
    if email is None or Token.is_unresolved(email):
        return
    if not isinstance(email, str) or not re.fullmatch(r"[^@\s,;]+@[^@\s,;]+\.[^@\s,;]+", email):
        raise ValueError(f"alarm_email: {email!r} is not one address, such as ops@example.com")


def alarm_topics(scope: Construct, topic: sns.ITopic | None, email: str | None) -> list[sns.ITopic]:
    topics = [] if topic is None else [topic]
    if email is not None:
        # A topic of its own, or the address would get all else that the user's topic carries.
        topics.append(_email_topic(scope, email))
    if not topics:
        Annotations.of(scope).add_warning_v2(
            "duebell:noAlarmRecipient",
            "Alarms will tell no one. Pass alarm_topic or alarm_email to Scheduler; "
            "in Duebell's own app, use -c alarm_email=ADDRESS.",
        )
    return topics


def _email_topic(scope: Construct, email: str) -> sns.Topic:
    # Not encrypted: CloudWatch cannot use SNS's own key, and an alarm holds no job's data.
    topic = sns.Topic(scope, "Topic", display_name="Duebell", enforce_ssl=True)
    # The policy that enforces TLS replaces the default one, which let alarms publish.
    topic.add_to_resource_policy(
        iam.PolicyStatement(
            principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
            actions=["sns:Publish"],
            resources=[topic.topic_arn],
            conditions={"StringEquals": {"aws:SourceAccount": Stack.of(scope).account}},
        )
    )
    topic.add_subscription(EmailSubscription(email))
    return topic
