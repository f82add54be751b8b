"""The store on DynamoDB, and queues on SQS."""
