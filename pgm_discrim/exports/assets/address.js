// A case as the fragment of the page's address, such as #smoke=yes&age=54&!xray.
// A name after an exclamation mark is a test that cannot be done.

import { lookUp, readCell } from "./cells.js";

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // A stray per cent sign.
  }
}

// Some programs write a space as a plus.
const readings = (text) => [text, text.replaceAll("+", " ")];

// `texts` maps each node to its text, and `unavailable` has the tests that cannot be done. `strays` has the parts that
// name no node.
export function readFragment(fragment, { nodes, rules }) {
  const nodeTables = ["name", "label"].map((key) => nodes.map((node) => [node[key], node]));
  const texts = new Map();
  const unavailable = new Set();
  const strays = [];
  for (const part of fragment.replace(/^#/, "").split("&").filter(Boolean)) {
    const [name, ...value] = part.split("=").map(decoded);
    const isMarked = !value.length && name.startsWith("!");
    const matches = readings(isMarked ? name.slice(1) : name).flatMap((text) =>
      nodeTables.map((entries) => lookUp(entries, text)),
    );
    const node = matches.find(Boolean);
    if (node && isMarked) unavailable.add(node);
    else if (node && value.length) {
      const text = value.join("=");
      const accepted = readings(text).find((reading) => readCell(node, reading, rules).states);
      texts.set(node, accepted ?? text);
    } else strays.push(decoded(part));
  }
  return { texts, unavailable, strays };
}

export function fragmentOf({ texts, unavailable }) {
  const parts = [...texts].map(([node, text]) => `${encodeURIComponent(node.name)}=${encodeURIComponent(text)}`);
  const marks = [...unavailable].map((node) => `!${encodeURIComponent(node.name)}`);
  return `#${[...parts, ...marks].join("&")}`;
}
