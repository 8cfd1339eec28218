// The live timeline, and the connection that feeds it.

/** @import { BundleEvent, BundleRef, Session } from "./api.js" */
import { explain, stream } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { bundleUrl, number, paths, prose, time, tone } from "./parts.js";

const MAX_ENTRIES = 200;
const BATCH_MS = 200;
const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 15_000;
const STATES = {
  connecting: "Connecting",
  live: "Live",
  reconnecting: "Reconnecting",
  paused: "Paused",
  unattended: "Out of date",
};
const UNATTENDED = "No differ answers, so nothing is repaired and every status may be out of date. Start trueup.";
/** @type {Record<string, string>} */
const TONES = { Repaired: "repair", Resolved: "ready", Synced: "ready" };

const list = byId("timeline");

/**
 * Follows the events of one Bundle, or of all, until the session ends.
 * @param {Session} session @param {BundleRef | undefined} scope @param {() => void} onChange
 */
export async function followTimeline(session, scope, onChange) {
  /** @type {BundleEvent[]} Not yet shown, newest first. */
  let pending = [];
  /** @type {string | undefined} */
  let traceUrl;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let batch;
  let delay = FIRST_RETRY_MS;

  const take = () => pending.splice(0).map((event) => entry(event, !scope, traceUrl));
  function flush() {
    batch = undefined;
    if (session.signal.aborted) return;
    list.prepend(...take());
    while (list.children.length > MAX_ENTRIES) list.lastChild?.remove();
  }

  list.replaceChildren();
  patch(byId("timeline-scope"), scope ? "This Bundle" : "All Bundles");
  showState("connecting");
  while (!session.signal.aborted) {
    // A browser has six connections to a host over HTTP/1.1, so tabs in the background give theirs up.
    const round = new AbortController();
    document.addEventListener("visibilitychange", () => round.abort(), { signal: round.signal });
    session.signal.addEventListener("abort", () => round.abort(), { signal: round.signal });
    const started = Date.now();
    let live = false;
    try {
      if (!document.hidden) {
        await stream(session, scope, round.signal, (line) => {
          if (line.hello) {
            traceUrl = line.hello.traceUrl;
            patch(byId("user"), line.hello.user);
            patch(byId("version"), line.hello.version);
          } else if (line.event) {
            if (pending.unshift(line.event) > MAX_ENTRIES) pending.pop();
            if (live) batch ??= setTimeout(flush, BATCH_MS);
          } else if (line.live) {
            live = true;
            patch(list, ...take());
            showState("live");
          }
          if (line.attendance === "attended") showState("live");
          if (line.attendance === "unattended") showState("unattended", UNATTENDED);
          // The view may have missed a change while there was no connection.
          if (line.live || line.changed) onChange();
        });
      }
    } catch (error) {
      if (session.signal.aborted) return;
      if (!round.signal.aborted) showState("reconnecting", explain(error));
    }
    clearTimeout(batch);
    if (!live) pending = [];
    flush();
    if (document.hidden) showState("paused");
    // Only a connection that lasted resets the backoff, so a gateway that drops each one at once is not hammered.
    if (live && Date.now() - started > LAST_RETRY_MS) delay = FIRST_RETRY_MS;
    if (round.signal.aborted) continue;
    await new Promise((resolve) => {
      round.signal.addEventListener("abort", resolve);
      if (!document.hidden) setTimeout(resolve, delay * (0.5 + Math.random() / 2));
    });
    round.abort();
    delay = Math.min(delay * 2, LAST_RETRY_MS);
  }
}

/** @param {keyof typeof STATES} state @param {string} [error] */
function showState(state, error) {
  byId("connection").dataset.state = state;
  patch(byId("connection"), STATES[state]);
  patch(byId("timeline-error"), error);
}

/** @param {BundleEvent} event @param {boolean} withBundle @param {string | undefined} traceUrl */
function entry(event, withBundle, traceUrl) {
  const { type, bundle, object, reason, manager, durationMs, traceId } = event;
  const colour = type === "Problem" ? tone(reason ?? "") : TONES[type] ?? "";
  const fields = event.paths?.filter((path) => path !== "/") ?? [];
  // The message of a repair of fields only puts its paths and its manager into a sentence, or says why it has none.
  const showsMessage = type !== "Repaired" || fields.length === 0 || manager === "unknown";
  // A message names its object itself.
  const named = showsMessage ? undefined : object;
  const subject = [
    named && h("span", {}, h("span", { class: "muted" }, `${named.kind}/`), named.name),
    named && withBundle && h("span", { class: "muted" }, " in "),
    withBundle && h("a", { href: bundleUrl(bundle) }, `${bundle.namespace}/${bundle.name}`),
  ];
  const facts = [
    manager && manager !== "unknown" && h("span", {}, "caused by ", h("b", {}, manager)),
    durationMs !== undefined && h("span", {}, "took ", h("b", {}, duration(durationMs))),
    traceId && trace(traceId, traceUrl),
  ];
  return h(
    "li",
    { "data-key": `${event.time} ${bundle.name} ${object?.name}`, "data-type": type, class: colour },
    h("header", {}, h("strong", {}, type), reason && h("span", { class: "tag" }, reason), time(event.time)),
    subject.some(Boolean) && h("p", { class: "subject" }, ...subject),
    showsMessage && prose(event.message),
    fields.length > 0 && paths(fields),
    facts.some(Boolean) && h("footer", {}, ...facts),
  );
}

/** @param {number} ms */
const duration = (ms) => ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${number(+ms.toFixed(ms < 10 ? 1 : 0))} ms`;

/** @param {string} id @param {string | undefined} template */
function trace(id, template) {
  if (!template || !/^https?:\/\//i.test(template)) {
    return h("span", {}, "trace ", h("code", { class: "trace", title: "Click to select" }, id));
  }
  const href = template.replaceAll("{traceId}", encodeURIComponent(id));
  return h("a", { href, class: "trace", target: "_blank", rel: "noopener noreferrer" }, "Trace ↗");
}
