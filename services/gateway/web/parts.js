// The small pieces that several views show.

/** @import { Commit, ObjectRef, Summary } from "./api.js" */
/** @import { Child } from "./dom.js" */
import { h, patch } from "./dom.js";

const PATHS_SHOWN = 4;
/** Messages put commands between backticks, except for the patch that fixes a CRD. */
const COMMAND = /(`[^`]+`|kubectl patch crd \S+ --type=json -p '\[.*?\]'(?!\\))/;
const NUMBER = new Intl.NumberFormat("en");
const TIME = new Intl.DateTimeFormat("en", {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});
const DAY = new Intl.DateTimeFormat("en", { dateStyle: "medium" });

/** @param {number} value */
export const number = (value) => NUMBER.format(value);

/** @param {string} stamp */
export function time(stamp) {
  const date = new Date(stamp);
  const style = date.getFullYear() === new Date().getFullYear() ? TIME : DAY;
  return h("time", { datetime: stamp, title: stamp }, Number.isNaN(date.getTime()) ? stamp : style.format(date));
}

/**
 * The class that colours a reason. One that this page does not know counts as a problem.
 * @param {string} reason
 */
export function tone(reason) {
  if (["InSync", "Healthy", "Ready", "Complete", "Current", "Succeeded"].includes(reason)) return "ready";
  const passing = [
    "Progressing",
    "Waiting",
    "Checking",
    "NoStatusYet",
    "Held",
    "Suspended",
    "Fetching",
    "Pinned",
    "Running",
  ];
  return passing.includes(reason) ? "progressing" : "problem";
}

/** @param {string} label @param {string} colour */
export const badge = (label, colour = tone(label)) => h("span", { class: `badge ${colour}` }, label);

/** @param {Summary} bundle */
export function stateBadge(bundle) {
  const reason = bundle.conditions?.find(({ type }) => type === "Ready")?.reason ?? "Pending";
  if (bundle.state === "ready") return badge("Ready");
  // Ready gives the reason of Synced first, although an object that has failed matters more than one that waits.
  const health = bundle.conditions?.find(({ type }) => type === "Healthy")?.reason ?? "Healthy";
  if (tone(health) === "problem" && (tone(reason) === "progressing" || reason === "Drifted")) return badge(health);
  const rollout = bundle.conditions?.find(({ type }) => type === "RolledOut")?.reason ?? "Complete";
  if (tone(rollout) === "problem" && tone(reason) === "progressing") return badge(rollout);
  const source = bundle.conditions?.find(({ type }) => type === "SourceReady")?.reason ?? "Current";
  if (tone(source) === "problem" && tone(reason) !== "problem") return badge(source);
  // The conditions may still describe an earlier generation.
  return badge(tone(reason) === "ready" ? "Pending" : reason, bundle.state);
}

/**
 * What is unusual about a Bundle, unless its badge already says so.
 * @param {Summary} bundle
 */
export const flags = ({ mode, suspend, deleting, source, conditions = [] }) =>
  [mode === "Observe" && "Observe only", suspend && "Suspended", source?.pinned && "Pinned", deleting && "Deleting"]
    .filter((label) => !conditions.some(({ type, reason }) => type === "Ready" && reason === label))
    .map((label) => label && h("span", { class: "tag" }, label));

/**
 * A message, with its commands as code.
 * @param {string} text
 */
export function prose(text, className = "message") {
  const parts = text.split(COMMAND).map((part, at) => at % 2 ? h("code", {}, part.replace(/^`|`$/g, "")) : part);
  return h("p", { class: className }, ...parts);
}

/** @param {string[]} list */
export const notices = (list, colour = "progressing") => list.map((text) => prose(text, `notice ${colour}`));

/** @param {ObjectRef} object */
export const objectName = ({ group, kind, name }) => [
  h("span", { class: "muted", title: group ? `${kind}.${group}` : kind }, `${kind}/`),
  h("wbr", {}),
  name,
];

/** @param {ObjectRef} object */
export const keyOf = ({ group, kind, namespace, name }) => [group, kind, namespace, name].join("/");

/** @param {Commit} commit */
export const commitLine = ({ resolved = "", author, subject }) => [
  h("code", { title: resolved }, resolved.slice(0, resolved.indexOf(":") + 13)),
  " ",
  h("span", {}, subject),
  author && h("span", { class: "muted" }, ` by ${author}`),
];

/** @param {string} id @param {string} title @param {Child[]} tools @param {...Child} body */
export const section = (id, title, tools, ...body) =>
  h("section", { id, "data-key": id, class: "card" }, h("header", {}, h("h2", {}, title), ...tools), ...body);

/**
 * Gives a menu these choices, of which each is a value and a label.
 * @param {HTMLSelectElement} menu @param {string[][]} choices @param {string} chosen
 */
export function offer(menu, choices, chosen) {
  const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]];
  patch(menu, ...all.map(([value, label]) => h("option", { value, "data-key": `=${value}` }, label)));
  menu.value = chosen;
}

/** @param {string[]} list @param {string} [label] */
export function paths(list, label) {
  const items = list.map((path) => h("code", {}, ...path.split(/(?=\/)/).flatMap((step) => [step, h("wbr", {})])));
  const more = items.splice(PATHS_SHOWN);
  return h(
    "div",
    { class: "paths" },
    label && h("span", { class: "muted" }, label),
    ...items,
    more.length > 0 && h("details", {}, h("summary", {}, `${number(more.length)} more`), ...more),
  );
}

/** @param {string} label @param {number} value @param {string} colour @param {number} [of] */
export function stat(label, value, colour, of) {
  const total = of !== undefined && h("small", {}, ` of ${number(of)}`);
  const parts = [h("span", { class: "label" }, label), h("span", { class: "value" }, number(value), total)];
  return h("div", { class: `card stat ${colour}` }, ...parts);
}

/**
 * One item of a table: its cells, and below them its notes across the whole width.
 * @param {Record<string, string>} attributes @param {HTMLElement[]} cells @param {Child[]} notes
 */
export function row(attributes, cells, notes) {
  const below = notes.some(Boolean) && h("tr", {}, h("td", { class: "notes", colspan: `${cells.length}` }, ...notes));
  return h("tbody", attributes, h("tr", {}, ...cells), below);
}

/** @param {string} title @param {string} text */
export const empty = (title, text) => h("div", { class: "empty" }, h("h3", {}, title), prose(text));
