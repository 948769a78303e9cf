// Pages describe what they want with h(), and render() changes only what differs. So focus, selections and
// half-typed text survive an update. Nothing is ever parsed as HTML: every string becomes a text node.

const SVG = new Set(["svg", "path"]);
const described = new WeakMap();

/** `h("a.button.quiet", {href}, "text")`. With `draw`, the element's inside is left to that function. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const hasProps = children[0]?.constructor === Object;
  const props = hasProps ? { ...children.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Described(tag || "div", props, children);
}

class Described {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

export function render(parent, children) {
  const focused = document.activeElement;
  patchChildren(parent, children);
  if (focused === document.activeElement) return;
  // Moving an element drops its focus. If it has gone, the keyboard carries on from the top of the page.
  (focused.isConnected ? focused : parent.querySelector("main"))?.focus({ preventScroll: true });
}

/** An absent child keeps its place, so that its siblings keep their identity when it comes and goes. */
function* keyed(children, path = "") {
  for (const [index, child] of children.entries()) {
    const place = `${path}${index}`;
    if (Array.isArray(child)) yield* keyed(child, `${place}.`);
    else if (child instanceof Described) yield [`${child.tag} ${child.props.key ?? place}`, child];
    else if (child || child === 0) yield [`text ${place}`, String(child)];
  }
}

function patchChildren(parent, children) {
  const wanted = new Map(keyed(children));
  const present = new Map();
  for (const node of [...parent.childNodes]) {
    const key = described.get(node)?.key;
    if (wanted.has(key)) present.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = present.get(key) ?? create(child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (child instanceof Described) patch(node, child);
    else if (node.data !== child) node.data = child;
    described.set(node, { key, props: child.props });
  }
}

function create(child) {
  if (!(child instanceof Described)) return document.createTextNode(child);
  return SVG.has(child.tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", child.tag)
    : document.createElement(child.tag);
}

function patch(element, { props, children }) {
  const before = described.get(element)?.props ?? {};
  if (!props.draw) patchChildren(element, children);
  for (const name of Object.keys({ ...before, ...props })) {
    if (props[name] !== before[name]) set(element, name, props[name], before[name]);
  }
  props.draw?.(element);
}

function set(element, name, value, before) {
  if (name === "key" || name === "draw") return;
  if (name === "style") {
    // The content security policy allows styles that are set through the CSSOM, and no attribute.
    for (const property of Object.keys({ ...before, ...value })) {
      element.style.setProperty(property, value?.[property] ?? "");
    }
  } else if (name.startsWith("on") || name === "value") element[name] = value ?? "";
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}
