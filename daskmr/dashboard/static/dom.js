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

/** Give a parent these children, touching only what differs, so that clicks, selections and tooltips last. */
export function update(parent, children) {
  children.forEach((wanted, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.append(wanted);
    else if (present.nodeName !== wanted.nodeName) present.replaceWith(wanted);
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
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}
