// Plotly's sliders ignore the keyboard, so the arrow keys step the slider of a focused figure.
document.addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || !event.target.matches(".plot")) return;
  const plot = event.target.querySelector(".js-plotly-plot") ?? event.target;
  const slider = plot.layout?.sliders?.[0];
  if (!slider) return;
  event.preventDefault();
  const index = Math.max(0, Math.min(slider.active + direction, slider.steps.length - 1));
  const [traceUpdate, traceIndices] = slider.steps[index].args;
  Plotly.update(plot, traceUpdate, { "sliders[0].active": index }, traceIndices);
});
