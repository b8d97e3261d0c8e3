"use strict";
// Routing, and the server. The token comes in the address's fragment, which is never sent.

let leaving = new AbortController();

const api = {
  async get(path) {
    const headers = { authorization: `Bearer ${sessionStorage.getItem("token")}` };
    const response = await fetch(path, { headers, signal: leaving.signal });
    if (!response.ok) throw Object.assign(new Error((await response.json()).code), { status: response.status });
    return response;
  },
  json: async (path) => (await api.get(path)).json(),
};

async function servedRunPage(query) {
  const runId = query.get("id"), path = `/runs/${encodeURIComponent(runId)}`;
  const response = await api.get(`${path}/view`);
  const page = runPage(runId, {
    eventOf: async (item) => (await api.json(`${path}/events?after=${item.index - 1}&limit=1`)).events[0],
    linkTo: (index) => history.replaceState(null, "", runLink(runId, index)),
    selectedIndex: query.has("at") ? Number(query.get("at")) : null,
  });
  readLines(response, page.add).catch(() => page.add([{ type: "error", code: "connection lost" }]));
  return page;
}

async function readLines(response, take) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    take(lines.map((line) => JSON.parse(line)));
  }
}

function failurePage(error) {
  const field = h("input", { type: "password", placeholder: "Token", "aria-label": "Token" });
  const onsubmit = (event) => route(event.preventDefault(), sessionStorage.setItem("token", field.value.trim()));
  const said = error.status === 404 ? "The journal has no such run." : `The server did not answer: ${error.message}`;
  const content = error.status === 403
    ? h("form", { onsubmit }, h("p", null, "Enter the token that wakelog serve was given, or has printed."), field, h("button", null, "Open"))
    : h("p", null, said);
  return { element: h(".page.empty", null, content), focus: () => field.focus() };
}

function show(page) {
  document.querySelector("main").replaceChildren(topBar(h("a.dim", { href: "#/" }, "Runs")), page.element);
  page.focus?.();
}

async function route() {
  leaving.abort();
  leaving = new AbortController();
  if (location.hash.startsWith("#token=")) {
    sessionStorage.setItem("token", decodeURIComponent(location.hash.slice(7)));
    history.replaceState(null, "", "#/");
  }
  const [path, query] = location.hash.split("?");
  const open = path === "#/run" ? servedRunPage : path === "#/diff" ? diffPage : listPage;
  show(await open(new URLSearchParams(query), api));
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name !== "AbortError") show(failurePage(event.reason));
});
addEventListener("hashchange", route);
route();
