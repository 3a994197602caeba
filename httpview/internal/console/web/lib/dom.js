// Builds and updates elements. A string is always text.

/**
 * @typedef {Node | string | number | false | null | undefined} Leaf
 * @typedef {Leaf | Children} Child
 * @typedef {{length: number, [index: number]: Child}} Children
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>} Props
 *   Attributes, and handlers such as onclick. "data-key" tells patch which element is which.
 */

/** @type {WeakMap<Node, Props>} */
const propsOf = new WeakMap();

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child instanceof Node) return [child];
  return child === false || child === null || child === undefined || child === "" ? [] : [new Text(String(child))];
}

/** @param {Element} element @param {Props} props */
function setProps(element, props) {
  const before = propsOf.get(element) ?? {};
  propsOf.set(element, props);
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name] ?? false;
    if (name.startsWith("on")) Reflect.set(element, name, value || null);
    else if (value === false) element.removeAttribute(name);
    else if (value !== before[name]) element.setAttribute(name, value === true ? "" : String(value));
  }
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Props} [props] @param {...Child} children
 */
export function h(tag, props = {}, ...children) {
  const element = document.createElement(tag);
  setProps(element, props);
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/** @param {keyof SVGElementTagNameMap} tag @param {Props} [props] @param {...Child} children */
export function svg(tag, props = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  setProps(element, props);
  element.append(...nodesOf(children));
  return element;
}

/** @param {Node} node */
const kindOf = node => `${node.nodeName} ${propsOf.get(node)?.["data-key"] ?? ""}`;

/** @param {Node} parent @param {Node[]} wanted */
function reconcile(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], kindOf);
  const kept = wanted.map(node => {
    const old = spare.get(kindOf(node))?.shift();
    if (old instanceof Element) {
      setProps(old, propsOf.get(node) ?? {});
      reconcile(old, [...node.childNodes]);
    } else if (old && old.nodeValue !== node.nodeValue) {
      old.nodeValue = node.nodeValue;
    }
    return old ?? node;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  let place = parent.firstChild;
  for (const node of kept) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/**
 * Makes parent's content like the given one, but keeps the elements that it can, and
 * with them the focus, the selection and the scroll position. If the focused element
 * goes, parent takes the focus.
 * @param {Element} parent @param {Child} content Made anew for this call.
 */
export function patch(parent, content) {
  const focused = document.activeElement;
  reconcile(parent, nodesOf(content));
  const heir = focused?.isConnected ? focused : parent;
  if (document.activeElement !== focused && heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}
