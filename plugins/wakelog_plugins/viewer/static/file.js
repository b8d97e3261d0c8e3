"use strict";
// Starts an exported file, which holds its run's items and events.

{
  const lines = document.getElementById("items").textContent.trim().split("\n");
  const [head, ...items] = lines.map((line) => JSON.parse(line));
  const page = runPage(head.run_id, {
    eventOf: (item) => item.event,
    linkTo: (index) => history.replaceState(null, "", `#${index}`),
    selectedIndex: /^#\d+$/.test(location.hash) ? Number(location.hash.slice(1)) : null,
  });
  document.querySelector("main").append(topBar(), page.element);
  page.add(items);
  page.focus();
}
