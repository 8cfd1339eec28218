// The live timeline.

/** @import { BundleEvent, BundleRef, Line, Session } from "./api.js" */
import { byId, h, patch } from "./dom.js";
import { number, paths, prose, time, tone } from "./parts.js";
import { bundleUrl } from "./route.js";

/** Of each type, so that a flood of one hides no other. */
const MOST_ENTRIES = 200;
const BATCH_MS = 200;
const FOLDED_FROM = 3;
/** @type {Record<string, string>} */
const TONES = { Repaired: "repair", Action: "repair", Resolved: "ready", Synced: "ready" };

/**
 * Shows the events of one Bundle, or of all. It returns the function that takes the stream's lines.
 * @param {Session} session @param {BundleRef | undefined} scope
 */
export function showTimeline(session, scope) {
  /** @type {BundleEvent[]} Oldest first. */
  let events = [];
  let isLive = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let batch;

  function render() {
    batch = undefined;
    if (session.signal.aborted || !isLive) return;
    events = newestOfEachType(events);
    const shown = (/** @type {BundleEvent} */ event) => entry(event, !scope, session.hello.traceUrl);
    const entries = runs(events.toReversed()).flatMap((run) =>
      run.length < FOLDED_FROM ? run.map(shown) : fold(run, shown)
    );
    patch(byId("timeline"), ...entries);
  }

  byId("timeline").replaceChildren();
  patch(byId("timeline-scope"), scope ? "This Bundle" : "All Bundles");
  return (/** @type {Line} */ line) => {
    // Each connection begins with the whole history.
    if (line.hello) [events, isLive] = [[], false];
    if (line.event) events.push(line.event);
    isLive ||= !!line.live;
    if (isLive && (line.event || line.live)) batch ??= setTimeout(render, BATCH_MS);
    // A tab in the background renders late.
    if (events.length > 20 * MOST_ENTRIES) events = newestOfEachType(events);
  };
}

/** @param {BundleEvent[]} events */
function newestOfEachType(events) {
  /** @type {Record<string, number>} */
  const counts = {};
  return events.toReversed().filter(({ type }) => (counts[type] = (counts[type] ?? 0) + 1) <= MOST_ENTRIES).reverse();
}

/**
 * Routine entries that follow one another are one run. Each other entry is a run of its own.
 * @param {BundleEvent[]} events
 */
function runs(events) {
  /** @type {BundleEvent[][]} */
  const all = [];
  for (const event of events) {
    const last = all.at(-1);
    if (event.type === "Synced" && last?.[0].type === "Synced") last.push(event);
    else all.push([event]);
  }
  return all;
}

/** @param {BundleEvent[]} run @param {(event: BundleEvent) => HTMLElement} shown */
function fold(run, shown) {
  const summary = h("summary", {}, h("strong", {}, `${number(run.length)} syncs`), time(run[0].time));
  const attributes = { "data-key": `fold ${run.at(-1)?.time}`, "data-type": "Folded", class: "ready" };
  return h("li", attributes, h("details", {}, summary, h("ol", {}, ...run.map(shown))));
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
    type !== "Action" && manager && manager !== "unknown" && h("span", {}, "caused by ", h("b", {}, manager)),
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
