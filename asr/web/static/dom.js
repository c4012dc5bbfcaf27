// Building the page. Text from a user or a model enters it only as text nodes.

/** @param {HTMLElement} root @returns {any} */
export function partsOf(root) {
  return Object.fromEntries(
    [...root.querySelectorAll("[data-part]")].map((node) => [node.getAttribute("data-part"), node]),
  );
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, properties).append(...children);
  return node;
}

/** An error whose words were written for the user. */
export class Problem extends Error {}

/** @param {unknown} error */
export function reasonOf(error) {
  if (error instanceof Problem) return error.message;
  console.error(error);
  return "Something went wrong in the page. Your work is kept, so reload it and try again";
}

/** @param {HTMLElement} node @param {string} text */
export function say(node, text, isProblem = false) {
  if (isProblem) text = text.replace(/^the /, "The ").replace(/([^.])$/, "$1.");
  if (node.textContent !== text) node.textContent = text; // a screen reader would read it out again
  node.classList.toggle("ls-problem", isProblem && text !== "");
}

/** @param {number} seconds */
export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (/** @type {number} */ number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(rest)}`;
}

// `crypto.randomUUID` is missing on a page without HTTPS.
export const newId = () => [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");

/** @param {string} name */
export function openTab(name) {
  for (const tab of document.querySelectorAll("button[role=tab]")) {
    if (tab.textContent?.trim() === name) /** @type {HTMLElement} */ (tab).click();
  }
}

export const wait = (/** @type {number} */ milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** The second click of a double click would press the button that has taken this one's place. @param {() => unknown} action */
export const once = (action) => (/** @type {MouseEvent} */ event) => void (event.detail > 1 || action());

/** @param {HTMLElement} list @param {readonly string[]} texts */
export function listTexts(list, texts) {
  if (list.textContent !== texts.join("")) list.replaceChildren(...texts.map((text) => make("li", {}, text)));
}
