// What goes on whichever tab is open. Gradio builds a tab only when it is first shown, and the masthead at once.

import { openTab } from "./dom.js";
import { acceptDrops } from "./intake.js";
import { keepTimed } from "./retiming.js";
import { recall, remember } from "./storage.js";

const shownTab = () => document.querySelector("[role=tab][aria-selected=true]")?.textContent?.trim();

/** @param {HTMLElement} _ @param {{upload_megabytes: number}} limits */
export function mount(_, limits) {
  acceptDrops(limits.upload_megabytes);
  keepTimed();
  if (shownTab() === "Live") openTab(recall("tab", "sessionStorage")); // unless another has just been chosen
  addEventListener("pagehide", () => remember("tab", shownTab(), "sessionStorage"));
}
