// Building and updating elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Spells out the characters that reorder text, so that one name cannot pass for another.
 * @param {string} text
 */
const visible = (text) =>
  text.replace(/\p{Bidi_Control}/gu, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string>} attributes @param {...Child} children
 */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children @returns {Node[]} */
const nodes = (children) =>
  children.flatMap((child) => !child ? [] : typeof child === "string" ? new Text(visible(child)) : child);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Gives `parent` these children while touching only what differs, so that focus, selection and scroll survive.
 * Children are matched by `data-key` where they have one, and else by their order among those of their tag.
 * @param {Node} parent @param {...Child} children
 */
export function patch(parent, ...children) {
  // A node that moves loses its selection and focus, so the others move around it.
  const selection = getSelection();
  reconcile(parent, nodes(children), selection?.type === "Range" ? selection.anchorNode : document.activeElement);
}

/** @param {Node} parent @param {Node[]} children @param {Node | null} inUse */
function reconcile(parent, children, inUse) {
  const wanted = keyed(children);
  const present = keyed([...parent.childNodes]);
  for (const [key, node] of present) if (!wanted.has(key)) parent.removeChild(node);
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const [key, fresh] of wanted) {
    const node = present.get(key) ?? fresh;
    if (!node.isEqualNode(fresh)) update(node, fresh, inUse);
    if (node === next || node.contains(inUse)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node[]} list */
function keyed(list) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(list.map((node) => {
    const key = (node instanceof HTMLElement && node.dataset.key) || node.nodeName;
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return [`${seen.get(key)} ${key}`, node];
  }));
}

/** @param {Node} node @param {Node} fresh @param {Node | null} inUse */
function update(node, fresh, inUse) {
  if (!(node instanceof Element && fresh instanceof Element)) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  // Whether a <details> is open is the reader's choice.
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  reconcile(node, [...fresh.childNodes], inUse);
}
