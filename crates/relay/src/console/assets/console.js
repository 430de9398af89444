// Two conveniences. Every page works without them.

for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const text = button.closest("figure").querySelector("code").textContent;
    button.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "Not copied");
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

// A link's secret is its fragment. It goes into the form, and only a press of the button spends it.
function takeLink() {
  const field = document.querySelector("input[name=link]");
  if (!field || location.hash.length < 2) return;
  field.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  for (const part of document.querySelectorAll("[data-unlinked]")) part.hidden = true;
  document.querySelector("[data-linked]").hidden = false;
  document.getElementById("enter").focus();
}
takeLink();
addEventListener("hashchange", takeLink);
