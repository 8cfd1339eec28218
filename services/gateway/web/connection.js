// The stream of a view, and the warning that stays in sight while anything on the page may be out of date.

/** @import { Doubt, Line, Session } from "./api.js" */
import { explain, stream } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { prose, time } from "./parts.js";

const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 4000;
const STATES = {
  connecting: "Connecting",
  live: "Live",
  reconnecting: "Reconnecting",
  paused: "Paused",
  unattended: "Out of date",
};

/** @param {keyof typeof STATES} state @param {Doubt[]} [doubts] */
export function showState(state, doubts = []) {
  byId("connection").dataset.state = state;
  document.body.classList.toggle("stale", doubts.length > 0 || state === "paused");
  patch(byId("connection"), STATES[state]);
  const row = (/** @type {Doubt} */ { message, since }) =>
    h("li", {}, prose(message), h("span", { class: "since" }, "since ", time(since)));
  patch(byId("doubts"), ...doubts.map(row));
}

/**
 * Hands over the lines of the stream, across failures, until the session ends.
 * @param {Session} session @param {string} url @param {(line: Line) => void} onLine
 */
export async function follow(session, url, onLine) {
  let delay = FIRST_RETRY_MS;
  let heardAt = new Date().toISOString();
  /** @param {Line} line */
  function hear(line) {
    heardAt = new Date().toISOString();
    if (line.doubts) showState(line.doubts.length ? "unattended" : "live", line.doubts);
    onLine(line);
  }

  if (!document.body.classList.contains("stale")) showState("connecting");
  while (!session.signal.aborted) {
    // A browser has six connections to a host over HTTP/1.1, so tabs in the background give theirs up.
    const round = new AbortController();
    document.addEventListener("visibilitychange", () => round.abort(), { signal: round.signal });
    session.signal.addEventListener("abort", () => round.abort(), { signal: round.signal });
    const started = Date.now();
    try {
      if (!document.hidden) await stream(session, url, round.signal, hear);
    } catch (error) {
      if (session.signal.aborted) return;
      const message = `${explain(error).replace(/\.$/, "")}. What is shown may be out of date.`;
      if (!round.signal.aborted) showState("reconnecting", [{ message, since: heardAt }]);
    }
    if (document.hidden) showState("paused");
    // Only a connection that lasted resets the backoff, so a gateway that drops each one at once is not hammered.
    if (Date.now() - started > 4 * LAST_RETRY_MS) delay = FIRST_RETRY_MS;
    if (round.signal.aborted) continue;
    await new Promise((resolve) => {
      round.signal.addEventListener("abort", resolve);
      if (!document.hidden) setTimeout(resolve, delay * (0.5 + Math.random() / 2));
    });
    round.abort();
    delay = Math.min(delay * 2, LAST_RETRY_MS);
  }
}
