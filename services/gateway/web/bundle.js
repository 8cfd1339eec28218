// The view of one Bundle: its conditions and its objects.

/** @import { BundleRef, Condition, ObjectsPage, ObjectStatus, Summary } from "./api.js" */
/** @import { View } from "./listing.js" */
import { h } from "./dom.js";
import { badge, empty, flags, paths, prose, row, stat, stateBadge, time, tone } from "./parts.js";

const UNOBSERVED = "No service has seen the latest change to this Bundle yet. If that lasts, check that trueup runs.";
const INCOMPLETE = "No differ answered, so the objects come from the stored status, which holds at most 100.";

/** @param {BundleRef} bundle @returns {View<ObjectsPage>} */
export const bundleView = ({ namespace, name }) => ({
  url: `api/bundles/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`,
  noun: "objects",
  filterHint: "Filter by kind, name or reason",
  columns: ["Object", "Namespace", "Sync", "Health"],
  summary: (page) => [
    h("a", { href: "#/", class: "back" }, "‹ All Bundles"),
    h(
      "header",
      {},
      h("h1", { tabindex: "-1" }, h("span", { class: "muted" }, `${namespace}/`), name),
      ...page ? [stateBadge(page.bundle), ...flags(page.bundle)] : [],
    ),
    ...page ? details(page.bundle) : [],
    page?.complete === false && prose(INCOMPLETE, "notice progressing"),
  ],
  rows: ({ objects = [] }) => objects.map(objectRow),
  nothing: () => empty("No objects", "This Bundle declares none, or has not been read yet."),
});

/** @param {Summary} bundle */
function details({ revision, generation, mode, createdAt, observed, counts, repairs, conditions = [] }) {
  const facts = [revision && `Revision ${revision}`, `Generation ${generation}`, `${mode} mode`, "Created "];
  // The badge in the title stands for Ready, unless that has a problem to tell which the others do not.
  const others = conditions.filter(({ type }) => type !== "Ready");
  const told = conditions.every((one) =>
    one.status === "True" || others.some(({ message }) => message === one.message)
  );
  const shown = told ? others : conditions;
  /** @param {string} label @param {number} count */
  const share = (label, count) => stat(label, count, count < counts.objects ? "progressing" : "ready", counts.objects);
  return [
    h("p", { class: "muted facts" }, facts.filter(Boolean).join(" · "), time(createdAt)),
    !observed && prose(UNOBSERVED, "notice progressing"),
    h(
      "dl",
      { class: "stats" },
      share("In sync", counts.synced),
      share("Healthy", counts.healthy),
      stat("Repairs", repairs, ""),
    ),
    shown.length > 0 && h("ul", { class: "card conditions", "aria-label": "Conditions" }, ...shown.map(conditionRow)),
  ];
}

/** @param {Condition} condition */
function conditionRow({ type, status, reason, message, lastTransitionTime }) {
  const colour = status === "True" ? "ready" : tone(reason);
  return h(
    "li",
    { "data-key": type, "data-condition": type, class: colour },
    h("h2", {}, type),
    badge(reason, colour),
    h("span", { class: "muted since" }, "since ", time(lastTransitionTime)),
    message && prose(message),
  );
}

/** @param {ObjectStatus} object */
function objectRow({ group, kind, namespace, name, sync, health, phase, message, drifted, yielded, added, values }) {
  const tones = [tone(sync), health && tone(health)];
  const colour = ["problem", "progressing"].find((worst) => tones.includes(worst)) ?? "ready";
  const key = [group, kind, namespace, name].join("/");
  const kindLabel = h("span", { class: "muted", title: group ? `${kind}.${group}` : kind }, `${kind}/`);
  return row({ "data-key": key, "data-object": `${kind}/${name}`, class: colour }, [
    h("th", { scope: "row" }, kindLabel, name),
    h("td", { class: "muted" }, namespace),
    h("td", {}, badge(sync)),
    h("td", {}, health && badge(health), phase && h("span", { class: "tag", title: "status.phase" }, phase)),
  ], [
    message && prose(message),
    drifted && paths(drifted, "Drifted"),
    yielded && paths(yielded, "Left to another controller"),
    added && paths(added, "Added by hand"),
    values && paths(Object.entries(values).map(([name, value]) => `${name}=${JSON.stringify(value)}`), "Values"),
  ]);
}
