// The tree from a Bundle through its workloads to pods. Healthy branches are folded.

/** @import { BundleRef, Line, TreeNode } from "./api.js" */
import { h, patch } from "./dom.js";
import { badge, keyOf, notices, number, objectName, prose, section } from "./parts.js";
import { objectUrl } from "./route.js";

const FIRST_BRANCHES = 12;

/** @param {BundleRef} bundle */
export function treeCard(bundle) {
  const drawing = h("div", { class: "tree" }, h("p", { class: "muted" }, "Loading…"));
  /** @type {Map<string, boolean>} What the reader has unfolded or folded. */
  const choices = new Map();
  /** @type {Line} */
  let last = {};

  /** @param {string} key @param {boolean} isOpen @param {string} label @param {string} text */
  const toggle = (key, isOpen, label, text) =>
    h("button", { class: "fold", value: key, "aria-expanded": `${isOpen}`, "aria-label": label }, text);

  /** @param {TreeNode} node @returns {HTMLElement} */
  function branch({ object, state, worst, reason, message, children, omitted }) {
    const key = keyOf(object);
    const isOpen = choices.get(key) ?? worst !== "ready";
    const count = number(children.length + omitted);
    // The deepest one that is not well tells the cause.
    const tells = state !== "ready" && !(isOpen && children.some((child) => child.worst === "problem"));
    return h(
      "li",
      { "data-key": key },
      h(
        "div",
        { class: `node ${worst}`, "data-node": `${object.kind}/${object.name}` },
        h("a", { href: objectUrl(bundle, object) }, ...objectName(object)),
        reason && badge(reason, state),
        children.length > 0 && toggle(key, isOpen, `What ${object.name} owns`, `${isOpen ? "▾" : "▸"} ${count}`),
        tells && message && prose(message),
      ),
      isOpen && children.length > 0 &&
        h("ul", {}, ...children.map(branch), omitted > 0 && rest(`${number(omitted)} more`)),
    );
  }

  /** @param {...(string | HTMLElement)} content */
  const rest = (...content) => h("li", {}, h("div", { class: "rest muted" }, ...content));

  function render() {
    const { branches = [], others = 0 } = last.tree ?? {};
    const isAll = choices.get("all") ?? false;
    const shown = isAll ? branches : branches.slice(0, FIRST_BRANCHES);
    const more = isAll ? "Show fewer" : `Show ${number(branches.length - FIRST_BRANCHES)} more`;
    const noun = `${branches.length ? "other " : ""}${others === 1 ? "object" : "objects"}`;
    patch(
      drawing,
      ...notices(last.unseen ?? []),
      h(
        "div",
        { class: `node ${branches[0]?.worst ?? "ready"}` },
        h("b", {}, ...objectName({ kind: "Bundle", ...bundle })),
      ),
      h(
        "ul",
        {},
        ...shown.map(branch),
        branches.length > FIRST_BRANCHES && rest(toggle("all", isAll, more, more)),
        others > 0 && rest(`${number(others)} ${noun}, listed below`),
      ),
    );
  }

  drawing.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLButtonElement)) return;
    choices.set(target.value, target.getAttribute("aria-expanded") !== "true");
    render();
  });
  return {
    card: section("tree", "Workloads and problems", [], drawing),
    onLine(/** @type {Line} */ line) {
      if (!line.tree) return;
      last = line;
      render();
    },
  };
}
