"""The stack of infra/app.py, and what only the tests need beside it."""

from pathlib import Path

from aws_cdk import App, CfnOutput
from aws_cdk import aws_iam as iam

from infra.app import DuebellStack

app = App()
stack = DuebellStack(app)
stack.scheduler.add_consumer("ticker", code=Path(__file__).with_name("ticker"), app="app:app")

application = iam.Role(stack, "Application", assumed_by=iam.AccountRootPrincipal())
secret = stack.scheduler.grant_api_key(application)
CfnOutput(stack, "ApplicationRoleArn", value=application.role_arn)
CfnOutput(stack, "ApplicationSecretArn", value=secret.secret_arn)
CfnOutput(stack, "ConsumerLogs", value=stack.consumer.function.log_group.log_group_name)

app.synth()
