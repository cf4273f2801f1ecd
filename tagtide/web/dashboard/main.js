// Asks the API, and keeps the page current.

import { address, html } from "./dom.js";
import { gauges } from "./gauges.js";
import { pageAt } from "./pages.js";

const element = (id) => document.getElementById(id);
const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let shown;
let stats;

async function ask(what, query = {}) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const answer = await fetch(`v1/${what}?${new URLSearchParams(query)}`, { headers });
  element("login").hidden = answer.status !== 401;
  if (!answer.ok) throw new Error(answer.status === 401 ? (token ? "That is not the token." : "") : (await answer.json()).error);
  return answer.json();
}

async function showPage(moved) {
  const [hash, here] = [location.hash, place()];
  const { questions, cards, still } = pageAt(here, stats?.accounts);
  // A popular tag's audience is costly to find, so it is not asked for every second.
  if (still && !moved && shown?.hash === hash) return;
  const answers = await Promise.all(questions.map((question) => ask(...question)));
  const text = JSON.stringify(answers);
  if (hash !== location.hash || (shown?.hash === hash && shown.text === text)) return;
  shown = { hash, text };
  element("page").replaceChildren(...cards(here, ...answers).filter(Boolean));
}

async function update(moved) {
  try {
    if (!moved || !stats) element("gauges").replaceChildren(...gauges((stats = await ask("stats"))));
    await showPage(moved);
    element("problem").hidden = true;
  } catch (error) {
    element("problem").textContent = error instanceof TypeError ? "The server does not answer." : error.message;
    element("problem").hidden = !error.message;
  }
}

element("search").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = address({ [event.submitter.name]: element("query").value });
});
element("query").addEventListener("input", async ({ target }) => {
  const typed = target.value;
  const { users } = await ask("users", { containing: typed }).catch(() => ({ users: [] }));
  if (typed === target.value) element("matches").replaceChildren(...users.map((value) => html("option", { value })));
});
element("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", element("token").value);
  update(true);
});
addEventListener("hashchange", () => update(true));

for (;;) {
  if (!document.hidden) await update(false);
  await new Promise((resume) => setTimeout(resume, 1000));
}
