// Starts the page, and draws it again whenever its case changes.

import { Adviser } from "./advice.js";
import { clearCase, dropUnreadable, endEdit, readCase } from "./case.js";
import { addControls, clearSearch, drawControls, showSearch } from "./controls.js";
import { drawEntered, drawFaults, drawTests, drawVerdict } from "./results.js";
import { byId, model } from "./words.js";

const adviser = new Adviser(model);
let drawnFor = null;

function draw() {
  drawnFor = location.hash;
  const shownCase = readCase();
  const advice = adviser.advise(shownCase.findings, shownCase.numbers, shownCase.unavailable);
  drawVerdict(advice, shownCase);
  drawFaults(advice, adviser.priors);
  drawTests(advice);
  drawEntered(shownCase, advice);
  drawControls(shownCase);
  // A control that gets the focus must not scroll in under the pinned box.
  document.documentElement.style.setProperty("--pinned", `${byId("verdict").offsetHeight}px`);
}

addControls();
byId("add").addEventListener("click", showSearch);
byId("dismiss").addEventListener("click", dropUnreadable);
byId("print").addEventListener("click", () => window.print());
byId("more").addEventListener("click", () => {
  const isOpen = byId("probabilities").classList.toggle("open");
  byId("more").setAttribute("aria-expanded", isOpen);
});
byId("reset").addEventListener("click", () => {
  clearSearch();
  clearCase();
});
window.addEventListener("casechange", draw);
for (const kind of ["hashchange", "popstate"]) {
  window.addEventListener(kind, () => {
    endEdit();
    if (drawnFor !== location.hash) draw();
  });
}
draw();
