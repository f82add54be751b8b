import { badge, card, columns, empty, facts, heading, notice, table, toneOf } from "../../components/common.js";
import { payloadCard, specFacts } from "../../components/job-spec.js";
import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { absolute, count, dateTime, duration, number } from "../../lib/format.js";
import { jobPath, link, schedulePath } from "../../lib/links.js";
import { MISFIRES, OVERLAPS } from "./draft.js";
import {
  deleteButton,
  editButton,
  healthBadges,
  outcomeStrip,
  pauseButton,
  runButton,
  successRate,
} from "./health.js";

const RUNS_LISTED = 10;
const GAPS = {
  missed: "Too late to run",
  overlap: "An earlier run was unfinished",
  paused: "The schedule was paused",
};

export function schedulePage(query, id) {
  async function load() {
    const schedule = await get(schedulePath(id));
    const buttons = [pauseButton, runButton, editButton, deleteButton].map((button) =>
      button(schedule),
    );
    return [
      heading([id, healthBadges(schedule)], schedule.description, buttons),
      schedule.detail && notice(toneOf(schedule.state), schedule.detail),
      troubles(schedule),
      schedule.owner &&
        notice(
          "plain",
          "Owned by ",
          h("strong", schedule.owner),
          ", so change it there. Here it can be paused and run.",
        ),
      columns(
        [
          card("Recent runs", runs(schedule), link("All runs", "jobs", { schedule_id: id })),
          schedule.gaps.length > 0 && card("Times with no run", gaps(schedule)),
          payloadCard(schedule.job),
        ],
        [card("Timing", timing(schedule)), card("Job", facts(specFacts(schedule.job)))],
      ),
    ];
  }
  return { title: id, load };
}

function troubles({ health, consecutive_failures, last_run }) {
  const found = [
    health.overdue && "Its next run is overdue. ",
    health.failing && [
      `It has failed ${count(consecutive_failures, "time")} in a row. `,
      last_run && link("See the last run", jobPath(last_run.id)),
      " ",
    ],
    health.late_for && `It has had no success for ${dateTime(health.late_for)}. `,
    health.slow && "Its last run took over 80% of the time between runs.",
  ].filter(Boolean);
  return found.length > 0 && notice("warn", found);
}

function runs(schedule) {
  if (!schedule.recent_runs.length)
    return empty("No runs yet", "Each run appears here when it ends.");
  return [
    h("p", { class: "outcomes" }, outcomeStrip(schedule), successRate(schedule)),
    table(schedule.recent_runs.slice(0, RUNS_LISTED), {
      "Scheduled for": (run) => link(dateTime(run.scheduled_for), jobPath(run.id)),
      Outcome: (run) => badge(run.state),
      Took: (run) => run.duration != null && duration(run.duration),
    }),
  ];
}

const gaps = (schedule) =>
  table(
    schedule.gaps,
    {
      From: (gap) => dateTime(gap.first),
      To: (gap) => dateTime(gap.last),
      Times: (gap) => number(gap.count),
      Why: (gap) => GAPS[gap.reason],
    },
    (gap) => gap.first,
  );

function timing(schedule) {
  const { calendar } = schedule;
  const daysOff = calendar && [
    calendar.weekends && "weekends",
    calendar.holidays && `${calendar.holidays} holidays`,
    ...calendar.dates,
  ];
  return facts({
    Name: schedule.name,
    Group: schedule.group && link(schedule.group, "schedules", { group: schedule.group }),
    "Next run": absolute(schedule.next_run_at),
    Cron: schedule.cron && [h("code", schedule.cron), schedule.dialect && ` (${schedule.dialect})`],
    Every: schedule.every && duration(schedule.every),
    "Time zone": schedule.timezone,
    "Days off": daysOff?.filter(Boolean).join(", "),
    Starts: absolute(schedule.start_at),
    Ends: absolute(schedule.end_at),
    Jitter: schedule.jitter && duration(schedule.jitter),
    "If runs overlap": OVERLAPS[schedule.overlap],
    "After an outage": MISFIRES[schedule.misfire],
    "Pauses after":
      schedule.pause_after_failures && count(schedule.pause_after_failures, "failure"),
    "Alerts after": schedule.alert_after && duration(schedule.alert_after),
    Runs: `${number(schedule.runs)}${schedule.max_runs ? ` of ${number(schedule.max_runs)}` : ""}`,
    Missed: schedule.missed,
    Skipped: schedule.skipped,
    Changed: absolute(schedule.updated_at),
  });
}
