// What differs between two revisions, or what a revision would do to the cluster.

/** @import { ObjectRef } from "./api.js" */
import { h } from "./dom.js";
import { badge, keyOf, notices, number, objectName, paths, prose } from "./parts.js";

/** @typedef {{path: string, actual?: unknown, desired?: unknown}} Change */
/**
 * @typedef {{
 *   object: ObjectRef, effect: keyof typeof EFFECTS, hook?: string, restartsPods?: boolean, changes?: Change[], note?: string,
 * }} Changed
 */
/** @typedef {{objects: Changed[], deleted: number, notes: string[]}} Changes */

/** Each with its label and its colour. */
const EFFECTS = {
  create: ["Create", "ready"],
  change: ["Change", "repair"],
  recreate: ["Delete and create", "problem"],
  delete: ["Delete", "problem"],
  blocked: ["Blocked", "problem"],
  none: ["No change", ""],
};
const INCOMPLETE = "This list may be incomplete, for the reasons at its end.";
const LONGEST_VALUE = 6000;

/** @param {Changes} changes */
export function changesList({ objects, deleted, notes }) {
  const warning = deleted > 0 && `This deletes ${number(deleted)} ${deleted === 1 ? "object" : "objects"}.`;
  return h(
    "div",
    { class: "changes" },
    ...notices(warning ? [warning] : [], "problem"),
    ...notices(objects.length && notes.length ? [INCOMPLETE] : []),
    objects.length > 0 && h("ul", {}, ...objects.map(objectRow)),
    ...notices(notes),
    !objects.length && !notes.length && h("p", { class: "muted" }, "No object changes."),
  );
}

/** @param {Changed} changed */
function objectRow({ object, effect, hook, restartsPods, changes = [], note }) {
  const [label, colour] = hook ? [`Hook: ${hook}`, "repair"] : EFFECTS[effect];
  const fields = changes.map(fieldRow);
  const isWhole = effect === "create" || effect === "delete";
  return h(
    "li",
    { "data-key": `${keyOf(object)} ${hook}`, "data-effect": effect },
    h(
      "header",
      {},
      badge(label, colour),
      h("b", {}, ...objectName(object)),
      h("span", { class: "muted" }, object.namespace),
      restartsPods && h("span", { class: "tag" }, "Restarts pods"),
    ),
    note && prose(note, "message muted"),
    ...isWhole && fields.length ? [h("details", {}, h("summary", {}, "Its fields"), ...fields)] : fields,
  );
}

/** @param {Change} change */
function fieldRow({ path, actual, desired }) {
  const [before, after] = [lines(actual), lines(desired)];
  // Of a long text, only the lines that differ are of interest.
  const same = (/** @type {number} */ at) => before.length > 1 && after.length > 1 && before.at(at) === after.at(at);
  while (same(0)) [before, after].forEach((side) => side.shift());
  while (same(-1)) [before, after].forEach((side) => side.pop());
  const shown = (/** @type {string[]} */ side, /** @type {string} */ sign) => {
    const text = side.map((line) => `${sign} ${line}`).join("\n");
    return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
  };
  return h(
    "div",
    { class: "field" },
    paths([path]),
    before.length > 0 && h("del", { class: "problem" }, shown(before, "−")),
    after.length > 0 && h("ins", { class: "ready" }, shown(after, "+")),
    !before.length && !after.length && h("span", { class: "muted" }, "moves in its list"),
  );
}

/** @param {unknown} value */
function lines(value) {
  if (value === undefined) return [];
  return (typeof value === "string" && value.includes("\n") ? value : JSON.stringify(value, null, 2)).split("\n");
}
