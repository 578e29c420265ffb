// Plotly takes every touch for itself. Here a swipe scrolls the page until its figure is tapped.
(() => {
  const blockUnlessActive = (event) => {
    const plot = event.target.closest?.(".plot");
    if (plot && !plot.classList.contains("held")) event.stopPropagation();
  };
  for (const kind of ["touchstart", "touchmove", "touchend"]) {
    document.addEventListener(kind, blockUnlessActive, { capture: true, passive: true });
  }

  let held = null;
  const activatePlot = (plot) => {
    held?.classList.remove("held");
    held = plot;
    held?.classList.add("held");
  };
  // A swipe ends in pointercancel, so only a tap comes here.
  const handleTap = (event) => event.pointerType === "touch" && activatePlot(event.target.closest(".plot"));
  document.addEventListener("pointerup", handleTap, { capture: true });
  document.addEventListener("scroll", () => activatePlot(null), { passive: true });
})();
