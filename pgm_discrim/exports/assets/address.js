// A case as the fragment of the page's address, such as #smoke=yes&age=54.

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

// `texts` maps each node to its text. `strays` has the parts that name no node.
export function readFragment(fragment, { nodes, rules }) {
  const nodeTables = ["name", "label"].map((key) => nodes.map((node) => [node[key], node]));
  const texts = new Map();
  const strays = [];
  for (const part of fragment.replace(/^#/, "").split("&").filter(Boolean)) {
    const [name, ...value] = part.split("=").map(decoded);
    const matches = readings(name).flatMap((text) => nodeTables.map((entries) => lookUp(entries, text)));
    const node = matches.find(Boolean);
    if (node && value.length) {
      const text = value.join("=");
      const accepted = readings(text).find((reading) => readCell(node, reading, rules).states);
      texts.set(node, accepted ?? text);
    } else strays.push(decoded(part));
  }
  return { texts, strays };
}

export function fragmentOf(texts) {
  const parts = [...texts].map(([node, text]) => `${encodeURIComponent(node.name)}=${encodeURIComponent(text)}`);
  return `#${parts.join("&")}`;
}
