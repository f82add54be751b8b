import { barChart } from "../components/charts.js";
import { card, columns, heading, muted, notice, switcher } from "../components/common.js";
import { queueList } from "../components/queues.js";
import { timeline } from "../components/timeline.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, number, relative } from "../lib/format.js";
import { address, link, schedulePath } from "../lib/links.js";
import { session } from "../session.js";

const WINDOWS = ["1h", "6h", "24h", "7d"].map((name) => [name, name]);

export function overviewPage(query) {
  const window = query.window ?? "1h";
  async function load() {
    const [stats, upcoming] = await Promise.all([get("stats", { window }), get("upcoming")]);
    const { status } = session;
    return [
      heading(
        "Overview",
        status.swept_at && ["Last sweep ", relative(status.swept_at)],
        switcher("", { window }, "window", WINDOWS),
      ),
      health(status),
      tiles(status),
      charts(stats),
      columns(card("Due next", timeline(upcoming.items)), card("Queues", queueList(status.queues))),
    ];
  }
  return { title: "Overview", load };
}

function health({ problems }) {
  if (!problems.length) {
    return notice(
      "good",
      h("strong", "All is well. "),
      "The sweeper is running, jobs are starting and no schedule is in trouble.",
    );
  }
  const title = `${count(problems.length, "thing")} need${problems.length === 1 ? "s" : ""} attention`;
  return notice(
    "warn",
    h("strong", title),
    h(
      "ul",
      problems.map((problem) => h("li", problem.message, " ", lead(problem))),
    ),
  );
}

function lead({ code, subject }) {
  if (code.startsWith("schedule_")) return link("Open the schedule", schedulePath(subject));
  if (["no_worker", "handler_stuck", "app_not_loaded"].includes(code)) {
    return link("See workers", "workers");
  }
  return (
    subject &&
    link("See its jobs", "jobs", {
      queue: subject,
      state: code === "queue_paused" ? "waiting" : "queued",
    })
  );
}

function tiles({ counts, counts_limit, live_workers }) {
  const tile = (label, value, href, alarming) =>
    h(
      "a",
      { class: alarming ? "tile bad" : "tile", href },
      muted(label),
      h("strong", number(value), value >= counts_limit && "+"),
    );
  return h(
    "div",
    { class: "tiles" },
    tile("Scheduled", counts.scheduled, address("jobs", { state: "scheduled" })),
    tile("Queued or running", counts.active, address("jobs", { state: "queued" })),
    tile("Waiting", counts.waiting, address("jobs", { state: "waiting" })),
    tile("Dead", counts.dead, address("dead-letters"), counts.dead > 0),
    tile("Live workers", live_workers, address("workers")),
  );
}

function charts({ points, step }) {
  const sum = (name) => points.reduce((total, point) => total + point[name], 0);
  const sampled = points.map((point) => point.lateness_max).filter((value) => value != null);
  const of = (name, label, tone) => ({ label, tone, value: (point) => point[name] });
  const chart = (title, summary, options) =>
    card(
      title,
      barChart({
        points,
        step,
        format: number,
        least: 2,
        label: `${title}: ${summary}`,
        ...options,
      }),
      muted(summary),
    );
  return h(
    "div",
    { class: "charts" },
    chart("Throughput", `${number(sum("succeeded"))} succeeded`, {
      series: [of("succeeded", `Succeeded per ${duration(step)}`, "good")],
      blank: "No job succeeded in this window",
    }),
    chart("Failures", `${number(sum("dead"))} died`, {
      series: [of("dead", `Died per ${duration(step)}`, "bad")],
      blank: "No job died in this window",
    }),
    chart(
      "Lateness",
      sampled.length ? `${duration(Math.max(...sampled))} at worst` : "no samples",
      {
        series: [of("lateness_max", "Worst", "pale"), of("lateness_mean", "Mean", "busy")],
        format: duration,
        least: 0.01,
        blank: "No lateness in this window",
      },
    ),
  );
}
