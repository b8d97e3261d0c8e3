"use strict";
// Small helpers. A string only ever becomes a text node, so users' text stays text.

function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const TONES = {
  succeeded: "good", failed: "bad", interrupted: "bad", recording: "live",
  paused: "warn", cancelled: "warn", stopped: "warn",
};
const badge = (text, tone = TONES[text] ?? "") => h(`span.badge.${tone}`, null, text);
const count = (number) => number.toLocaleString("en");

function duration(milliseconds) {
  if (milliseconds == null || Number.isNaN(milliseconds)) return "";
  if (milliseconds < 1) return milliseconds ? `${Math.round(milliseconds * 1000)} µs` : "<1 ms";
  if (milliseconds < 1000) return `${milliseconds.toFixed(1)} ms`;
  if (milliseconds < 120000) return `${(milliseconds / 1000).toFixed(2)} s`;
  return `${Math.round(milliseconds / 60000)} min`;
}

function splitTarget(target) {
  const [, kind, name] = /^(?:([^:]*):)?(.*)$/s.exec(target);
  const short = kind === "model" ? name : name.replace(/^[^/]*\/(?=.)/s, "");
  return [kind === "function" ? "step" : (kind ?? "run"), short];
}

function kindTag(kind) {
  const known = ["run", "step", "tool", "agent", "model"].includes(kind);
  return h(`span.kind.${known ? kind : "step"}`, null, kind);
}

function topBar(...children) {
  const flip = () => {
    const root = document.documentElement;
    const isDark = root.style.colorScheme
      ? root.style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.style.colorScheme = isDark ? "light" : "dark";
  };
  return h("header", null, h("a.brand", { href: "#/" }, "Wakelog"), children, h("span.gap"),
    h("button", { onclick: flip, "aria-label": "Switch between light and dark" }, "◐"));
}
