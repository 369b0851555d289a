// Every page works without this file. It adds progress, live hints and small comforts, and sets text only as text.
"use strict";

const POLL_MS = 600;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

async function watch(banner) {
  let status;
  try {
    const response = await fetch(banner.dataset.job);
    if (!response.ok) throw new Error();
    status = await response.json();
  } catch {
    banner.querySelector(".task").textContent = "veilfit has stopped. Start it again, and open its new address.";
    return;
  }
  if (!status.running) {
    const path = (address) => new URL(address, location).pathname;
    if (status.page && path(status.page) === location.pathname && path(status.next) !== location.pathname) {
      location.assign(status.next);
    } else {
      if (status.page && path(status.page) === location.pathname) history.replaceState(null, "", status.next);
      location.reload();
    }
    return;
  }
  const bar = banner.querySelector("progress");
  if (status.share === null) bar.removeAttribute("value");
  else bar.value = status.share;
  banner.querySelector(".task").textContent = status.task;
  banner.querySelector(".clock").textContent = status.clock;
  setTimeout(watch, POLL_MS, banner);
}

function filter(input) {
  const wanted = input.value.trim().toLowerCase();
  for (const row of all("[data-name]", document.getElementById(input.dataset.filters))) {
    row.hidden = !row.dataset.name.toLowerCase().includes(wanted);
  }
}

// The outcome and the person are chosen above the list of columns, which then shows them so.
function showRoles() {
  const chosen = Object.fromEntries(["person", "label"].map((id) => [document.getElementById(id).value, id]));
  for (const row of all("#roles [data-key]")) row.dataset.chosen = chosen[row.dataset.key] ?? "";
}

function showKeysOf(type) {
  for (const part of all("[data-kinds]")) part.hidden = !part.dataset.kinds.split(" ").includes(type.value || "?");
}

// Answers may arrive out of order, so only the latest is shown.
async function fill(target, key, ...request) {
  const turn = (target.turn = (target.turn ?? 0) + 1);
  const answer = await fetch(...request).then((response) => response.json()).catch(() => ({}));
  if (turn === target.turn) target.textContent = answer[key] ?? "";
}

function showCommand(form) {
  const body = new URLSearchParams([...new FormData(form)].filter(([, value]) => typeof value === "string"));
  body.set("preview", "1");
  fill(form.querySelector(".command code"), "command", form.action, { method: "POST", body });
}

function explainEpsilon(hint) {
  const epsilon = new URLSearchParams({ epsilon: document.getElementById("epsilon").value });
  fill(hint, "meaning", `${hint.dataset.meaning}?${epsilon}`);
}

// Accepting a suggestion changes one row, and keeps the reader's place.
async function accept(form, button) {
  const row = button.closest("tr");
  const response = await fetch(form.action, { method: "POST", body: new URLSearchParams({ accept: button.value }) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(row.id);
  if (!fresh) return location.reload();
  row.replaceWith(fresh);
  (fresh.querySelector("button") ?? fresh.querySelector("a")).focus({ preventScroll: true });
}

function fit(frame) {
  const page = frame.contentDocument;
  if (!page?.body) return;
  page.querySelector("main")?.style.setProperty("padding", "4px 0 12px");
  // The next step's form makes the release, and shows its own command.
  for (const command of all(".conclusion pre", page)) command.hidden = true;
  new ResizeObserver(() => (frame.height = page.documentElement.offsetHeight + 1)).observe(page.documentElement);
}

document.addEventListener("input", ({ target }) => {
  if (target.dataset.filters) filter(target);
  if (target.id === "epsilon") all("[data-meaning]").forEach(explainEpsilon);
});

document.addEventListener("change", ({ target }) => {
  if (target.type === "file") {
    const tooLarge = target.files[0]?.size > Number(target.dataset.most);
    target.setCustomValidity(tooLarge ? "This file is too large to add here. Copy it into the working folder." : "");
    target.reportValidity();
  }
  if (target.id === "type") showKeysOf(target);
  if (document.getElementById("roles")) showRoles();
  if (target.name && target.form?.querySelector(".command")) showCommand(target.form);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.dataset.filters) event.preventDefault();
});

document.addEventListener("submit", (event) => {
  if (event.submitter?.name === "accept") {
    event.preventDefault();
    accept(event.target, event.submitter).catch(() => location.reload());
  }
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-print]")) print();
  if (target.dataset.to) {
    // A column that looks like an identifier has no plain "use", so it is only ever let in by itself.
    const { from, to } = target.dataset;
    for (const role of all("#roles tr:not([hidden]) select")) {
      if (role.value === from && role.querySelector(`[value=${to}]`)) role.value = to;
    }
  }
});

all("[data-job]").forEach(watch);
all("#type").forEach(showKeysOf);
all("[data-meaning]").forEach(explainEpsilon);
all(".scripted").forEach((control) => (control.hidden = false));
if (document.getElementById("roles")) showRoles();
for (const frame of all("iframe")) {
  frame.addEventListener("load", () => fit(frame));
  fit(frame);
}
document.querySelector(".problem")?.focus();
