// The page's data, and the one way in which elements are made.

const data = JSON.parse(document.getElementById("data").textContent);

// Text enters the page only through `append`, which never parses it as markup.
function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child !== undefined && child !== false) element.append(child);
  return element;
}

const block = (...children) => make("div", { class: "text", dir: "auto" }, ...children);
const tag = (text, kind = "", title) => make("span", { class: `tag ${kind}`, title }, text);
const faint = (text) => make("span", { class: "faint" }, text);
const button = (text, onclick, attributes) => make("button", { class: "action", onclick, ...attributes }, text);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Tells of what could not be done. It stays in sight until it is cleared.
const notice = make("div", { class: "notice", role: "alert" });
const tell = (text) => notice.replaceChildren(...(text ? [text, " ", button("Close", () => tell(""))] : []));
