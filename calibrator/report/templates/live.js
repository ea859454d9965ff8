// All HTML here comes from the server's templates, which escape users' text.
const token = document.currentScript.dataset.token;
const $ = (selector) => document.querySelector(selector);
const dialog = $("dialog");
let version = "", latest = null, open = null, marking = null, corners = [];

const load = (image) => image.setAttribute("href", image.dataset.href);
const whenSeen = new IntersectionObserver((entries) => {
  for (const entry of entries.filter((e) => e.isIntersecting)) {
    entry.target.querySelectorAll("image").forEach(load);
  }
}, { rootMargin: "400px" });

async function show(id) {
  open = id;
  for (const card of document.querySelectorAll(".card")) card.classList.toggle("open", card.hash === `#${id}`);
  const answer = await fetch(`/frame/${id}`);
  const html = answer.ok ? await answer.text() : "";
  if (open === id) $("#open").innerHTML = html;
}

async function poll() {
  try {
    const state = await (await fetch(`/state/${version}`)).json();
    if (state.version) {
      whenSeen.disconnect();
      for (const part of ["banner", "counts", "strip", "plots"]) $(`#${part}`).innerHTML = state[part];
      document.querySelectorAll(".card").forEach((card) => whenSeen.observe(card));
      const arrived = state.latest !== latest;
      ({ version, latest } = state);
      if (latest) await show(arrived ? latest : open);
      if (arrived && $(".card.open")) $("#strip").scrollLeft = $(".card.open").offsetLeft - innerWidth / 2;
    }
  } catch {
    version = "";
    $("#banner").innerHTML = `<div class="bad"><span class="sign">✕</span><div><strong>Not watching</strong>
      <p>calibrator has stopped, so this page is out of date.</p></div></div>`;
  }
  setTimeout(poll, 400);
}

async function send(id, points) {
  const answer = await fetch(`/corners/${id}`, { method: "POST", headers: { "X-Token": token }, body: JSON.stringify(points) });
  if (answer.status === 403) location.reload(); // the daemon was restarted
  return answer.ok ? "" : await answer.text();
}

function startMarking(problem = "") {
  corners = [];
  dialog.querySelectorAll("circle").forEach((dot) => dot.remove());
  $("#prompt").textContent = `${problem} Click the centre of each of the four corner patches, going round the chart.`;
}

async function mark(event) {
  const frame = $("#canvas g");
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(frame.getScreenCTM().inverse());
  const dot = document.createElementNS(frame.namespaceURI, "circle");
  const radius = frame.ownerSVGElement.viewBox.baseVal.width / 150;
  for (const [name, value] of Object.entries({ cx: x, cy: y, r: radius, class: "outline" })) dot.setAttribute(name, value);
  frame.append(dot);
  if (corners.push([x, y]) === 4) {
    const problem = await send(marking, corners);
    if (problem) startMarking(`${problem}.`);
    else dialog.close();
  }
}

document.addEventListener("click", (event) => {
  const card = event.target.closest(".card"), action = event.target.dataset.do;
  if (card) {
    event.preventDefault();
    show(card.hash.slice(1));
  } else if (action === "corners") {
    marking = open;
    $("#canvas").replaceChildren($("#open template").content.cloneNode(true));
    load($("#canvas image"));
    startMarking();
    dialog.showModal();
  } else if (action === "clear") send(open, null);
  else if (action === "cancel") dialog.close();
  else if (event.target.closest("#canvas svg")) mark(event);
});

poll();
