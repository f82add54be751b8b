// Bar charts. Positions are percentages, so that a chart fits any width and its text keeps its size.

import { h, svg } from "../lib/dom.js";
import { dateTime } from "../lib/format.js";

const TOP = 8;
const HEIGHT = 116;
const percent = (share) => `${(share * 100).toFixed(3)}%`;

/** The least of 2, 4, 6, 8, 10, 20... that holds `value`, so that its half is round too. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [2, 4, 6, 8, 10].find((step) => step * power >= value);
}

/** Each of `series` has a label, a tone and a value(point). Later ones are drawn in front. */
export function barChart({ points, step, series, format, least, label, blank }) {
  const most = Math.max(...points.flatMap((point) => series.map(({ value }) => value(point) ?? 0)));
  const ceiling = roundUp(Math.max(most, least));
  const y = (value) => TOP + HEIGHT * (1 - value / ceiling);
  const levels = [0, ceiling / 2, ceiling];
  const slot = 1 / points.length;

  function column(point, position) {
    const told = series.map(
      ({ label, value }) => `${label}: ${value(point) == null ? "none" : format(value(point))}`,
    );
    const bar = ({ tone, value }) => {
      const height = Math.max(1.5, (HEIGHT * value(point)) / ceiling);
      const x = percent((position + 0.14) * slot);
      return (
        value(point) > 0 &&
        svg("rect", {
          class: `mark ${tone}`,
          x,
          width: percent(slot * 0.72),
          y: y(0) - height,
          height,
          rx: 1,
        })
      );
    };
    return svg(
      "g",
      svg("title", [dateTime(point.at, { second: undefined }), ...told].join("\n")),
      svg("rect", {
        class: "slot",
        x: percent(position * slot),
        width: percent(slot),
        y: TOP,
        height: HEIGHT,
      }),
      series.map(bar),
    );
  }

  const tickFormat =
    step >= 3600 ? { weekday: "short", day: "numeric" } : { hour: "2-digit", minute: "2-digit" };
  const tick = (share) => {
    const position = Math.floor(points.length * share);
    const text = new Date(points[position].at).toLocaleString("en-GB", tickFormat);
    return svg(
      "text",
      { x: percent(position * slot), y: y(0) + 18, "text-anchor": "middle" },
      text,
    );
  };

  return [
    h(
      "div",
      { class: "chart" },
      svg(
        "svg",
        { role: "img", "aria-label": label, height: TOP + HEIGHT + 24 },
        levels.map((level) => [
          svg("line", { x1: 0, x2: "100%", y1: y(level), y2: y(level) }),
          svg(
            "text",
            { x: -8, y: y(level) + 4, "text-anchor": "end" },
            level ? format(level) : "0",
          ),
        ]),
        points.map(column),
        [1 / 12, 1 / 3, 7 / 12, 5 / 6].map(tick),
        most === 0 &&
          svg(
            "text",
            { class: "blank", x: "50%", y: TOP + HEIGHT / 3, "text-anchor": "middle" },
            blank,
          ),
      ),
    ),
    h(
      "div",
      { class: "legend" },
      series.map(({ label, tone }) => h("span", { class: tone }, label)),
    ),
  ];
}
