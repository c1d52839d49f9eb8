// Building and updating elements. Text only ever becomes text nodes, so no job can put markup on the page.

/** An element, from "tag.class.class", its attributes and its children. Null children are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child !== null));
  return element;
}

const keyOf = (node) => node.dataset?.key;

/**
 * Give a parent these children, touching only what differs, so that focus, selections and tooltips last.
 * A child with a data-key stays the same element wherever it moves.
 */
export function update(parent, children) {
  const focused = document.activeElement;
  const keys = new Set(children.map(keyOf));
  const keyed = new Map([...parent.childNodes].filter(keyOf).map((node) => [keyOf(node), node]));
  for (const [key, node] of keyed) if (!keys.has(key)) node.remove();
  children.forEach((wanted, index) => {
    const here = parent.childNodes[index] ?? null;
    const present = keyOf(wanted) ? keyed.get(keyOf(wanted)) : here && !keyOf(here) && here;
    if (present !== here || !here) parent.insertBefore(present || wanted, here);
    if (present) match(present, wanted);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
  // An element loses the focus when it moves.
  if (document.activeElement !== focused && focused?.isConnected) focused.focus({ preventScroll: true });
}

function match(present, wanted) {
  if (present.nodeName !== wanted.nodeName) present.replaceWith(wanted);
  else if (present.nodeType === Node.TEXT_NODE) {
    if (present.data !== wanted.data) present.data = wanted.data;
  } else if (!present.isEqualNode(wanted)) {
    // Whether a <details> is open is the reader's choice.
    for (const name of present.getAttributeNames()) {
      if (name !== "open" && !wanted.hasAttribute(name)) present.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) present.setAttribute(name, value);
    update(present, [...wanted.childNodes]);
  }
}
