// What a job is to do, as both a job and a schedule show it.

import { h } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { link } from "../lib/links.js";
import { card, json, subline } from "./common.js";

export const targetOf = (terms) => terms.task ?? `${terms.method} ${terms.url}`;

export const payloadCard = (terms) =>
  card(
    "Payload",
    terms.payload === "null" ? h("p", { class: "muted" }, "None") : json(terms.payload),
  );

export function termFacts(terms) {
  const { task, queue, group, headers, retry, limit } = terms;
  const chain = (linked) =>
    linked.map((job) => h("div", targetOf(job), job.delay > 0 && ` after ${duration(job.delay)}`));
  const names = Object.keys(headers ?? {}).join(", ");
  return {
    Task: task && link(task, "jobs", { task }),
    Webhook: terms.url && targetOf(terms),
    Headers: names && [names, subline("Their values are hidden.")],
    Queue: link(queue, "jobs", { queue }),
    Group: group && link(group, "jobs", { group }),
    Retry:
      retry &&
      listed(
        retry.attempts && count(retry.attempts, "attempt"),
        retry.backoff && `backoff ${duration(retry.backoff)}`,
        retry.max_backoff && `at most ${duration(retry.max_backoff)} apart`,
      ),
    Timeout: terms.timeout && duration(terms.timeout),
    "Expires after": terms.expires_after && duration(terms.expires_after),
    Limit:
      limit &&
      listed(
        limit.key,
        limit.concurrency && `${limit.concurrency} at once`,
        limit.rate && `${limit.rate} per ${duration(limit.per)}`,
      ),
    Needs: chain(terms.needs),
    Then: chain(terms.then),
    "On failure": chain(terms.on_failure),
  };
}

const listed = (...parts) => parts.filter(Boolean).join(", ");
