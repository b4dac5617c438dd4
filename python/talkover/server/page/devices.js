// The operator's panel for xiaozhi devices. It needs the API key or a grant: a character's token will not do.

import { make } from "./captions.js";
import { say } from "./words.js";

const REFRESH_MS = 3000; // as often as a waiting device asks
const LIMIT = 200; // every waiting device, and as many again

const $ = (id) => document.getElementById(id);

let key = null; // a typed API key is never stored
let shown = null; // the list on screen, as JSON

const credential = () => key ?? sessionStorage.getItem("grant");

function tell(word, detail = "") {
  $("devices-notice").replaceChildren(...(word ? [detail, say(make("span", ""), word)] : []));
}

function showLock() {
  $("devices-unlock").hidden = Boolean(credential());
  $("devices-open").hidden = !credential();
}

/** The answer, or null once the reason is on screen. `missing` is the word for a 404. */
async function request(path, body, missing) {
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  try {
    const headers = { Authorization: `Bearer ${credential()}` };
    const response = await fetch(`v2/devices${path}`, { ...options, headers });
    if (response.ok) return await response.json();
    if (response.status === 401) {
      tell(key ? "wrongKey" : "expired");
      key = null;
      sessionStorage.removeItem("grant");
      showLock();
    } else tell(response.status === 404 ? missing : "unreachable");
  } catch {
    tell("unreachable");
  }
  return null;
}

function row({ id, mac, board, npcid }) {
  const state = say(make("span", npcid ? "state admitted" : "state"), npcid ? "admitted" : "waiting");
  const item = make("li", "", make("div", "", make("b", "", mac), state, make("small", "", board)));
  if (!npcid) return item;
  const button = item.appendChild(say(make("button", "quiet"), "revoke"));
  button.onblur = () => say(button, "revoke");
  button.onclick = async () => {
    if (button.dataset.word === "revoke") return say(button, "reallyRevoke");
    if (await request("/revoke", { device: id }, "gone")) tell("revoked", `${mac} `);
    refresh();
  };
  return item;
}

async function refresh() {
  const mac = $("devices-mac").value;
  const query = new URLSearchParams({ limit: LIMIT, mac: mac.trim() });
  const page = $("devices").open && credential() && (await request(`?${query}`));
  if (!page || mac !== $("devices-mac").value) return;
  showLock();
  if (page.after) $("devices-find").hidden = false;
  $("devices-more").hidden = !page.after;
  if (shown === (shown = JSON.stringify(page.data))) return;
  $("devices-list").replaceChildren(...page.data.map(row));
}

function open() {
  tell();
  showLock();
  if (!$("devices").open) $("devices").showModal();
  $(credential() ? "devices-code" : "devices-key").focus();
  refresh();
}

function takeGrant() {
  const grant = new URLSearchParams(location.hash.slice(1)).get("grant");
  if (!grant) return;
  sessionStorage.setItem("grant", grant);
  history.replaceState(null, "", location.pathname + location.search);
  open();
}

$("devices-unlock").onsubmit = (event) => {
  event.preventDefault();
  key = $("devices-key").value.trim();
  event.target.reset();
  tell();
  refresh();
};
$("devices-admit").onsubmit = async (event) => {
  event.preventDefault();
  const answer = await request("/admit", { code: $("devices-code").value.replace(/\s/g, "") }, "wrongCode");
  if (!answer) return;
  event.target.reset();
  tell("isAdmitted", `${answer.data.mac} `);
  refresh();
};
$("devices-mac").oninput = refresh;
$("devices-show").onclick = open;
$("devices-close").onclick = () => $("devices").close();
$("devices-address").textContent = new URL("xiaozhi/ota/", location.href).href;
$("devices-loopback").hidden = !/^(localhost|127\..*|\[::1\])$/.test(location.hostname);

addEventListener("hashchange", takeGrant);
setInterval(refresh, REFRESH_MS);
takeGrant();
