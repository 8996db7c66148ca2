// Keeps a page up to date while a job runs or a verdict is awaited. It changes only what differs, so
// the focus, a selection, the scroll position and whatever has been typed all stay.

const MILLISECONDS = 2000;

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id || !old.tagName) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue; // The reader unfolds a <details>.
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const children = [...fresh.childNodes];
  const ids = new Set(children.map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  children.forEach((child, at) => {
    const present = old.childNodes[at];
    // A section that is new makes room for itself, so that those after it stay as they are.
    if (!present || (present.id && present.id !== child.id)) old.insertBefore(child, present ?? null);
    else update(present, child);
  });
  while (old.childNodes.length > children.length) old.lastChild.remove();
}

async function refresh() {
  const reply = await fetch(location.pathname + location.search).catch(() => null);
  const text = reply?.ok && (await reply.text().catch(() => null));
  if (text) {
    const page = new DOMParser().parseFromString(text, "text/html");
    document.title = page.title;
    update(document.querySelector("main"), page.querySelector("main"));
  } else {
    document.querySelector("#live span").textContent = "The server does not answer. Trying again.";
  }
  if (document.querySelector("#live")) setTimeout(refresh, MILLISECONDS);
}

setTimeout(refresh, MILLISECONDS);
