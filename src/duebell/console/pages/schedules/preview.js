// The next times of the timing in a form, kept up as it is typed.

import { muted, notice } from "../../components/common.js";
import { call } from "../../lib/api.js";
import { h, update } from "../../lib/dom.js";
import { dateTime, fromNow } from "../../lib/format.js";

const TYPING_PAUSE = 250;

export function livePreview() {
  const element = h("div", { class: "preview", "aria-live": "polite" });
  let timer;
  let wanted = "";

  function show(request) {
    const asked = JSON.stringify(request);
    if (asked === wanted) return;
    wanted = asked;
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const content = await describe(request).catch((error) => notice("warn", error.message));
      // Responses can arrive out of order.
      if (asked === wanted) update(element, content);
    }, TYPING_PAUSE);
  }

  return { element, show };
}

async function describe(request) {
  if (!(request.cron ?? request.every))
    return h("p", { class: "muted" }, "Give a timing to see its next times.");
  const { description, next } = await call("POST", "schedules/preview", request);
  const style = {
    weekday: "short",
    year: undefined,
    timeZone: request.timezone ?? "UTC",
    timeZoneName: "short",
  };
  return [
    h("p", h("strong", description)),
    next.length
      ? h(
          "ol",
          { class: "rows" },
          next.map((time) => h("li", h("div", dateTime(time, style)), muted(fromNow(time)))),
        )
      : notice("warn", "This timing has no time ahead."),
  ];
}
