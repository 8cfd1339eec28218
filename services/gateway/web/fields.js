// An object's fields as they are declared, beside the live ones.

import { h } from "./dom.js";
import { badge, paths, section } from "./parts.js";

/**
 * @typedef {{
 *   path: string, depth: number, name: string, declared: string | null, live: string | null,
 *   mark: keyof typeof MARKS | null, manager: string | null,
 * }} Field
 */

const MARKS = { drifted: ["Drifted", "problem"], yielded: ["Yielded", "progressing"], added: ["Added", "repair"] };

/** @param {Field[]} fields @param {boolean} isDeclared @param {boolean} showsAll */
export function fieldsCard(fields, isDeclared, showsAll) {
  const marked = fields.filter(({ mark }) => mark).map(({ path }) => `${path}/`);
  /** @param {Field} field */
  const matters = ({ path, declared }) => declared !== null || marked.some((it) => it.startsWith(`${path}/`));
  const shown = isDeclared && !showsAll ? fields.filter(matters) : fields;
  /** @param {[string, string[]]} mark */
  function overview([mark, [label]]) {
    const all = fields.filter((field) => field.mark === mark).map(({ path }) => path);
    const outermost = all.filter((path) => !all.includes(path.slice(0, path.lastIndexOf("/"))));
    return outermost.length > 0 && paths(outermost, label);
  }
  const columns = ["Field", ...isDeclared ? ["Declared"] : [], "Live"];
  const toggle = h("button", { id: "all-fields", "aria-pressed": `${showsAll}` }, "Undeclared fields too");
  return section(
    "fields",
    isDeclared ? "Declared and live" : "Fields",
    [isDeclared && toggle],
    marked.length > 0 && h("div", { class: "padded marks" }, ...Object.entries(MARKS).map(overview)),
    h(
      "table",
      {},
      h("thead", {}, h("tr", {}, ...columns.map((name) => h("th", { scope: "col" }, name)))),
      h("tbody", {}, ...shown.map((field, at) => fieldRow(field, isDeclared, shown[at - 1]))),
    ),
  );
}

/** @param {Field} field @param {boolean} isDeclared @param {Field} [before] */
function fieldRow({ path, depth, name, declared, live, mark, manager }, isDeclared, before) {
  const [label, colour] = mark ? MARKS[mark] : [];
  const isWithinMarked = before?.mark === mark && before.depth < depth;
  /** @param {string | null} value */
  const cell = (value) => value === null ? h("span", { class: "muted" }, "absent") : value;
  return h(
    "tr",
    { "data-key": path, "data-field": path, class: mark ? `marked ${colour}` : "" },
    h(
      "th",
      { scope: "row" },
      depth > 0 && h("span", { class: "indent" }, "  ".repeat(Math.min(depth, 10))),
      h("span", {}, name),
    ),
    isDeclared && h("td", {}, cell(declared)),
    h(
      "td",
      {},
      cell(live),
      label && !isWithinMarked &&
        h("div", {}, badge(label, colour), manager && h("span", { class: "muted" }, ` by ${manager}`)),
      !mark && manager && isDeclared && h("div", { class: "muted" }, `by ${manager}`),
    ),
  );
}
