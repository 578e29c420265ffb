// The inverse of payload.py. `unpack` returns a fresh copy, because Plotly writes into its input.
function parsePayload(text) {
  const { pool, root } = JSON.parse(text);
  const resolveRef = (node) => (node?.ref === undefined ? node : pool[node.ref]);

  function unpack(packed) {
    const node = resolveRef(packed);
    if (node === null || typeof node !== "object") return node;
    if (Array.isArray(node)) return node.map(unpack);
    if ((node.f4 ?? node.f8) === undefined) {
      return Object.fromEntries(Object.entries(node).map(([key, value]) => [key, unpack(value)]));
    }
    const bytes = Uint8Array.from(atob(node.f4 ?? node.f8), (character) => character.charCodeAt(0));
    const numbers = new (node.f4 === undefined ? Float64Array : Float32Array)(bytes.buffer);
    const flat = Array.from(numbers, (v) => (Number.isNaN(v) ? null : v));
    if (!node.width) return flat;
    return Array.from({ length: flat.length / node.width }, (_, row) =>
      flat.slice(row * node.width, (row + 1) * node.width),
    );
  }

  return { root: resolveRef(root), resolveRef, unpack };
}
