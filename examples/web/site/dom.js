/** Small helpers for the page. All text goes in as text, and never as markup. */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function element(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {...(string | Node)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function create(tag, ...children) {
  const created = document.createElement(tag);
  created.append(...children);
  return created;
}

/**
 * @param {HTMLElement} place
 * @param {unknown} message A string, or else what was thrown.
 */
export function say(place, message) {
  place.classList.toggle("error", typeof message !== "string");
  place.textContent = message instanceof Error ? message.message : String(message);
}
