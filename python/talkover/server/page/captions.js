// The conversation on screen. What the user and the model say is only ever set as text.

import { say } from "./words.js";

const MAX_CAPTIONS = 200; // kept on screen, so that a call of hours stays light
const NEAR_END = 120; // px from the bottom within which the view follows new captions
const STAGES = ["transcript", "reply", "playback"];

const log = document.getElementById("captions");
let answer = null; // the assistant's caption while it can still grow

export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function follow(change) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_END;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

// A notice or a phone's keyboard takes room from the captions.
new ResizeObserver(() => (log.scrollTop = log.scrollHeight)).observe(log);

function add(who, text) {
  const caption = make("article", who, say(make("h3", ""), who), make("p", "text", text));
  log.append(caption);
  log.tabIndex = 0; // so that keys can scroll it
  if (log.childElementCount > MAX_CAPTIONS) log.firstElementChild.remove();
  return caption;
}

function openAnswer() {
  answer ??= add("assistant", "");
  answer.classList.add("open");
  return answer;
}

export function showQuestion(text) {
  if (text) follow(() => add("user", text));
}

export function showSentence(sentence) {
  follow(() => {
    const text = openAnswer().querySelector(".text");
    // Sentences come trimmed, and Chinese puts no space between them.
    const joined = /(^|[\s\p{Script=Han}\u3000-\u303f\uff00-\uffef])$/u.test(text.textContent);
    text.append(joined ? sentence : ` ${sentence}`);
  });
}

export function showLatency(latency) {
  const stages = STAGES.filter((stage) => latency[stage] !== null);
  const bar = make("span", "bar");
  const row = make("p", "latency", make("b", "", `${(latency.total / 1000).toFixed(2)} s`), bar);
  for (const stage of stages) {
    bar.appendChild(make("i", stage)).style.flexGrow = latency[stage];
    row.append(
      make("span", `stage ${stage}`, say(make("span", ""), stage), ` ${Math.round(latency[stage])} ms`),
    );
  }
  row.setAttribute("aria-live", "off");
  if (answer?.querySelector(".latency")) endAnswer(false);
  follow(() => openAnswer().append(row));
}

export function endAnswer(interrupted) {
  answer?.classList.remove("open");
  if (!answer?.querySelector(".text").textContent) answer?.remove();
  else if (interrupted) answer.querySelector("h3").after(say(make("span", "cut"), "interrupted"));
  answer = null;
}
