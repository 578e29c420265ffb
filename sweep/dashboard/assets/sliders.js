// The what-if sliders. They are the browser's own, which keyboards and screen readers understand.
// One that has not been moved follows the best configuration.
function renderSliders(sliders, moved, onMove) {
  const container = document.getElementById("sliders");
  const shape = JSON.stringify(sliders.map(({ name, labels }) => [name, labels]));
  if (container.shape !== shape) container.replaceChildren(...sliders.map(buildSlider));
  container.shape = shape;
  sliders.forEach(({ name, start, stops, labels }, k) => {
    const stop = name in moved ? stops.indexOf(moved[name]) : -1;
    if (stop < 0) setSlider(container.children[k], start.stop, start.label);
    else setSlider(container.children[k], stop, labels[stop]);
  });

  function setSlider(row, stop, label) {
    const [, input, output] = row.children;
    input.value = stop;
    input.ariaValueText = output.textContent = output.title = label;
  }

  function buildSlider({ name, stops, labels }) {
    const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
    const id = `slider-${name}`;
    const row = createElement("div", { className: "slider" });
    const input = createElement("input", { id, type: "range", min: 0, max: stops.length - 1, step: 1 });
    input.oninput = () => {
      setSlider(row, input.value, labels[input.value]);
      onMove(name, stops[input.value]);
    };
    row.append(createElement("label", { htmlFor: id, textContent: name, title: name }), input, createElement("span"));
    return row;
  }
}
