// The page: its access, its one call and its controls.

import { Call } from "../talkover.js";
import { endAnswer, make, showLatency, showQuestion, showSentence } from "./captions.js";
import "./devices.js";
import { hasWord, say, switchLanguage, translate } from "./words.js";

const HOLD_MS = 400; // a longer press is a hold, and its release ends the turn
const BARS = 18; // in a level meter
const METER_MS = 50; // that one bar stands for
const METER_FLOOR = 55; // dB below full scale at which a bar is flat

const $ = (id) => document.getElementById(id);
const chosenMode = () => document.querySelector("[name=mode]:checked").value;

let call = null;
let connected = null; // resolves to whether `call` opened
let withVoice = false; // false while the call only carries typed text
let recording = false;
let pressedAt = null;

// Access

function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    hangUp();
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname + location.search);
  }
  checkToken();
}

/** Only to explain early: the gateway is the judge of a token. */
function checkToken() {
  const token = sessionStorage.getItem("token");
  let problem = token ? null : "noToken";
  try {
    const claims = token && JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/")));
    if (claims && claims.exp * 1000 < Date.now()) problem = "expired";
  } catch {
    problem = "token";
  }
  lock(problem);
  return problem ? null : token;
}

function lock(problem) {
  $("locked").hidden = !problem;
  $("app").hidden = Boolean(problem);
  if (problem) say($("locked-title"), problem);
}

// The call

function dial(mode, microphone) {
  hangUp();
  notify();
  const token = checkToken();
  if (!token) return;
  const mine = (call = new Call({ token, mode, microphone }));
  withVoice = microphone;
  const on = (type, act) => mine.addEventListener(type, ({ detail }) => call === mine && act(detail));
  on("transcript", ({ text }) => showQuestion(text));
  on("reply", ({ text }) => showSentence(text));
  on("replyend", ({ interrupted }) => endAnswer(interrupted));
  on("latency", showLatency);
  on("busy", ({ busy }) => ($("busy").hidden = !busy));
  on("error", ({ error }) => report(error));
  on("close", ({ error }) => fail(error));
  connected = mine.connect().then(
    () => {
      if (recording) mine.startTurn(); // the button went down while the call was connecting
      render();
      return true;
    },
    (error) => {
      if (call === mine) fail(error);
      return false;
    },
  );
  render();
}

function hangUp() {
  const old = call;
  [call, withVoice, recording] = [null, false, false];
  old?.close();
  endAnswer(false);
  $("busy").hidden = true;
  render();
}

function fail(error) {
  hangUp();
  if (error.code === "token") lock("token");
  else report(error);
}

function report({ code, message }) {
  // A drop that follows the gateway's own explanation must not hide it.
  if (code === "dropped" && $("notice").querySelector("[data-word=failed]")) return;
  if (hasWord(code)) notify(code);
  else notify("failed", message);
}

function notify(word, detail = "") {
  $("notice").replaceChildren(...(word ? [say(make("span", ""), word), detail] : []));
}

function record(on) {
  recording = on;
  if (on) notify();
  if (call.state === "open") call[on ? "startTurn" : "endTurn"]();
  render();
}

// Controls

function talkState() {
  if (!withVoice) return "idle";
  if (call.state !== "open") return "connecting";
  if (call.mode !== "manual") return "live";
  return recording ? "recording" : "ready";
}

function render() {
  const state = talkState();
  $("talk").dataset.state = state;
  $("hang-up").hidden = !call || state === "live" || state === "connecting";
  say($("talk-label"), state);
  say($("mode-hint"), `${chosenMode()}Hint`);
}

function press() {
  const state = talkState();
  if (state === "ready" || state === "recording") return record(!recording);
  if (state !== "idle") return hangUp();
  dial(chosenMode(), true);
  if (call?.mode === "manual") record(true);
}

// In push to talk a pointer acts on going down, so that it can be held. Keys and screen readers click.
$("talk").onpointerdown = (event) => {
  pressedAt = chosenMode() === "manual" && event.button === 0 ? event.timeStamp : null;
  if (pressedAt === null) return;
  $("talk").setPointerCapture(event.pointerId);
  press();
};
$("talk").onpointerup = $("talk").onpointercancel = (event) => {
  if (recording && pressedAt !== null && event.timeStamp - pressedAt > HOLD_MS) record(false);
};
$("talk").onclick = (event) => {
  if (pressedAt === null || event.detail === 0) press();
  pressedAt = null;
};
$("talk").oncontextmenu = (event) => event.preventDefault();
$("hang-up").onclick = () => {
  hangUp();
  $("talk").focus();
};
$("language").onclick = switchLanguage;
$("modes").onchange = () => (withVoice ? dial(chosenMode(), true) : render());

$("compose").onsubmit = async (event) => {
  event.preventDefault();
  if (!$("text").value.trim()) return;
  notify();
  if (!call) dial("manual", false);
  else if (call.mode === "duplex") {
    document.querySelector("[value=vad]").checked = true;
    dial("vad", true);
    notify("switched");
  }
  // The words stay in the box until they have gone out.
  const text = call && (await connected) && $("text").value.trim();
  if (!text) return;
  try {
    call.sendText(text);
  } catch (error) {
    return report(error);
  }
  $("text").value = "";
  recording = false;
  showQuestion(text);
  render();
};

// Each meter is the last second of its side, flowing away from the button.
for (const side of ["microphone", "speaker"]) {
  const bars = Array.from({ length: BARS }, () => $(`meter-${side}`).appendChild(make("i", "")));
  const heights = bars.map(() => 0);
  setInterval(() => {
    if (!call && !heights.some(Boolean)) return;
    heights.unshift(Math.max(0, 1 + (20 * Math.log10(call?.levels[side] ?? 0)) / METER_FLOOR));
    heights.pop();
    bars.forEach((bar, age) => bar.style.setProperty("--level", heights[age]));
  }, METER_MS);
}

addEventListener("hashchange", takeToken);
addEventListener("pagehide", hangUp);
translate();
takeToken();
render();
