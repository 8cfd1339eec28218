// A Bundle's revisions, and the difference between any two.

/** @import { BundleRef, Commit, Detail, Session, Shown } from "./api.js" */
/** @import { Changes } from "./changes.js" */
/** @import { Route } from "./route.js" */
import { actionButton } from "./actions.js";
import { apiOf, explain } from "./api.js";
import { changesList } from "./changes.js";
import { h, patch } from "./dom.js";
import { awaitsApproval, frame } from "./frame.js";
import { loader } from "./loader.js";
import { badge, commitLine, notices, number, offer, section, time } from "./parts.js";
import { amend, bundleUrl, search } from "./route.js";

/**
 * @typedef {{
 *   revision: number, createdAt: string, objects: number, restores?: number, current: boolean, outcome?: string,
 *   origin?: {from: string, by?: string, source?: Commit}, source?: Commit,
 * }} Entry
 */

/** In the place of the first revision, it stands for what the cluster has now. */
const CLUSTER = "cluster";
const UNREMARKABLE = ["Superseded", "Skipped", "NotApproved", "Abandoned"];

/** @param {HTMLElement} root @param {Session} session @param {Route} route @param {BundleRef} bundle @returns {Shown} */
export function showHistory(root, session, route, bundle) {
  const [list, difference] = [h("div", {}), h("div", { class: "padded" })];
  const menus = { from: h("select", { id: "from" }), to: h("select", { id: "to" }) };
  const tools = [h("label", {}, "From ", menus.from), h("label", {}, "to ", menus.to)];
  const comparison = section("comparison", "Changes", tools, difference);
  /** @type {Entry[]} */
  let entries = [];
  let isAwaiting = false;
  // Each of these costs requests to the API server, so it is fetched only when what it depends on has changed.
  let [revisionsFor, changesFor] = ["", ""];

  function chosen() {
    const from = route.params.get("from") ?? (isAwaiting || entries.length < 2 ? CLUSTER : `${entries[1].revision}`);
    return { from, to: (from !== CLUSTER && route.params.get("to")) || `${entries[0]?.revision ?? ""}` };
  }

  const changes = loader(session, {
    url: () => `${apiOf(bundle)}/changes${search(chosen().from === CLUSTER ? {} : chosen())}`,
    onAnswer: (/** @type {Changes} */ answer) => patch(difference, changesList(answer)),
    onError: (error) => patch(difference, ...notices([explain(error)], "problem")),
    retries: false,
  });

  function compare() {
    const { from, to } = chosen();
    comparison.hidden = false;
    const choices = entries.map(({ revision }) => [`${revision}`, `revision ${revision}`]);
    offer(menus.from, [[CLUSTER, "the cluster"], ...choices], from);
    offer(menus.to, from === CLUSTER ? [choices[0] ?? [to, "what is declared"]] : choices, to);
    const wanted = `${from} ${to} ${from === CLUSTER && revisionsFor}`;
    if (wanted === changesFor) return;
    changesFor = wanted;
    patch(difference, h("p", { class: "muted" }, "Loading…"));
    changes.load();
  }

  const revisions = loader(session, {
    url: () => `${apiOf(bundle)}/revisions`,
    onAnswer(/** @type {Entry[]} */ answer) {
      entries = answer;
      patch(list, h("ol", { class: "rows" }, ...entries.map((entry, at) => entryRow(bundle, entry, entries[at + 1]))));
      compare();
    },
    onError: (error) => patch(list, ...notices([explain(error)], "problem")),
  });

  /** @param {Detail} detail */
  function onDetail(detail) {
    const outcome = detail.bundle.conditions?.find(({ type }) => type === "RolledOut")?.reason;
    const wanted = `${detail.bundle.generation} ${detail.bundle.observed} ${outcome}`;
    isAwaiting = awaitsApproval(detail);
    if (wanted === revisionsFor) return;
    revisionsFor = wanted;
    if (detail.bundle.revision) return revisions.refresh();
    entries = [];
    patch(list, h("p", { class: "padded muted" }, "A Bundle that lists its objects inline keeps no revisions."));
    compare();
  }

  comparison.hidden = true;
  comparison.addEventListener("change", () => {
    amend(route, { from: menus.from.value, to: menus.to.value });
    compare();
  });
  const body = [comparison, section("revisions", "Revisions", [], list)];
  return frame(root, session, route, bundle, { body, onDetail });
}

/** @param {BundleRef} bundle @param {Entry} entry @param {Entry} [before] */
function entryRow(bundle, { revision, createdAt, objects, restores, current, outcome, origin, source }, before) {
  const commit = origin?.source ?? source;
  const by = !origin?.source && origin && `${origin.from}${origin.by ? `, by ${origin.by}` : ""}`;
  const facts = [
    by,
    restores && `restores revision ${restores}`,
    `${number(objects)} ${objects === 1 ? "object" : "objects"}`,
  ];
  return h(
    "li",
    { "data-key": `${revision}`, "data-revision": `${revision}` },
    h(
      "header",
      {},
      h("h3", {}, `Revision ${revision}`),
      outcome && (UNREMARKABLE.includes(outcome) ? badge(outcome, "") : badge(outcome)),
      current && h("span", { class: "tag" }, "Current"),
      h(
        "div",
        { class: "actions" },
        before && h("a", { href: bundleUrl(bundle, "history", { from: before.revision, to: revision }) }, "Changes"),
        !current && actionButton({ name: "rollback", revision }),
      ),
    ),
    commit && h("p", {}, ...commitLine(commit)),
    h("p", { class: "muted" }, time(createdAt), ` · ${facts.filter(Boolean).join(" · ")}`),
  );
}
