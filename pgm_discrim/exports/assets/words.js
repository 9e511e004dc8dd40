// The model, and its names and figures in words and as elements.
// Names reach the document only as text nodes and attributes.

const SHORT_WORD = 6; // States with fewer letters than this, such as "1" or "yes", say nothing without their node.

export const byId = (id) => document.getElementById(id);
export const model = JSON.parse(byId("model").textContent);
export const nodeAt = new Map(model.nodes.map((node) => [node.variable, node]));
export const faultNodes = model.faults.map((fault) => nodeAt.get(fault.variable));

export function element(tag, attributes, ...children) {
  const created = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) created.setAttribute(name, value);
  created.append(...children);
  return created;
}

// The second click of a double click is ignored, since the first may have brought another button under the pointer.
export function button(text, label, action, kind = "") {
  const created = element("button", { type: "button", class: kind, "aria-label": label }, text);
  created.addEventListener("click", (event) => event.detail <= 1 && action());
  return created;
}

export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1 - 1e-14) return ">99.9%";
  return `${(100 * share).toFixed(1).replace(/^(0|100)\.0$/, "$1")}%`;
}

export const amount = (cost) =>
  cost.toLocaleString("en", cost >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
export const severalFaults = faultNodes.length > 1;
export const pair = (node, state) => `${node.label}${/[?:]$/.test(node.label) ? "" : ":"} ${state}`;

export function stateName({ f, state }, withNode = severalFaults) {
  const node = faultNodes[f];
  const needsNode = withNode || node.words.every((word) => word.length < SHORT_WORD);
  return needsNode ? pair(node, node.words[state]) : node.words[state];
}

export const wordsOf = (node, states) => states.map((state) => node.words[state]).join(" or ");

export function bar(from, to, kind, mark) {
  const fill = element("span", { class: kind });
  Object.assign(fill.style, { left: `${100 * Math.min(from, to)}%`, width: `${100 * Math.abs(to - from)}%` });
  const tick = element("span", { class: "mark" });
  tick.style.left = `${100 * mark}%`;
  return element("span", { class: "bar", "aria-hidden": "true" }, fill, tick);
}
