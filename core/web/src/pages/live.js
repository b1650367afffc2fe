// Keeps a page up to date while it is looked at, and leaves the reader's place in it alone.
const content = document.getElementById("content");
let shown = content.innerHTML;
setInterval(async () => {
  if (document.hidden) return;
  const answer = await fetch(location.href).catch(() => null);
  if (!answer?.ok) return;
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const fresh = page.getElementById("content").innerHTML;
  const isInUse = content.querySelector("form:focus-within") || !getSelection().isCollapsed;
  if (fresh === shown || isInUse) return;
  const focused = document.activeElement.getAttribute("href");
  const open = [...content.querySelectorAll("details")].map((it) => it.open);
  content.innerHTML = shown = fresh;
  document.title = page.title;
  content.querySelectorAll("details").forEach((it, place) => (it.open = open[place] ?? it.open));
  [...content.querySelectorAll("a")].find((it) => it.getAttribute("href") === focused)?.focus();
}, 3000);
