// A Lambda function behind a plain queue. It needs nothing from Duebell.

// Stands in for a unique column in your database: SQS may deliver a message twice.
const handled = new Set();

export async function handler(event) {
  const batchItemFailures = [];
  for (const record of event.Records) {
    try {
      await handle(JSON.parse(record.body));
    } catch (error) {
      console.log(`Message ${record.messageId} failed: ${error}`);
      // Only this message comes back, if the event source has ReportBatchItemFailures.
      batchItemFailures.push({ itemIdentifier: record.messageId });
    }
  }
  return { batchItemFailures };
}

async function handle(job) {
  if (handled.has(job.idempotency_key)) return;
  console.log(`${job.task}: order ${job.payload.order}, due ${job.scheduled_for}`);
  handled.add(job.idempotency_key);
}
