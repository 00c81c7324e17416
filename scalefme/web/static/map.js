// The map: a sample of the rows, by pointer or by arrow keys. Dragging draws a lasso.

const MARGIN = 14, KEY_LASSO = 30, NAMED_CLASSES = 30;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

function isInside(line, left, top) {
  const crosses = ([x1, y1], at) => {
    const [x2, y2] = line.at(at - 1);
    return (y1 > top) !== (y2 > top) && left < x1 + ((top - y1) / (y2 - y1)) * (x2 - x1);
  };
  return line.filter(crosses).length % 2 === 1;
}

export function createMap(canvas, colourOf, on) {
  let points = [], pointed = null, lasso = null;
  const x = (point) => MARGIN + point.x * (canvas.clientWidth - 2 * MARGIN);
  const y = (point) => MARGIN + point.y * (canvas.clientHeight - 2 * MARGIN);

  function drawNames(pen, style) {
    const members = new Map(), taken = [];
    for (const point of points.filter((own) => own.name)) {
      if (!members.has(point.name)) members.set(point.name, []);
      members.get(point.name).push(point);
    }
    Object.assign(pen, { font: "600 11px system-ui", textAlign: "center", lineWidth: 3, lineJoin: "round" });
    Object.assign(pen, { strokeStyle: style.getPropertyValue("--card"), fillStyle: style.color });
    for (const [name, own] of [...members].toSorted((a, b) => b[1].length - a[1].length)) {
      const text = name.length > 22 ? `${name.slice(0, 21)}…` : name, half = pen.measureText(text).width / 2;
      const middle = nearest(own, median(own.map(x)), median(own.map(y)));
      const left = Math.min(Math.max(x(middle), half), canvas.clientWidth - half), top = y(middle);
      const overlaps = taken.some(([l, t, h]) => Math.abs(l - left) < h + half + 8 && Math.abs(t - top) < 18);
      if (overlaps || taken.length === NAMED_CLASSES) continue;
      taken.push([left, top, half]);
      pen.strokeText(text, left, top);
      pen.fillText(text, left, top);
    }
  }

  function draw() {
    const pen = canvas.getContext("2d"), style = getComputedStyle(canvas);
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.strokeStyle = style.color;
    for (const point of [...points.filter((p) => !p.given), ...points.filter((p) => p.given)]) {
      pen.beginPath();
      pen.arc(x(point), y(point), point.given ? 3.8 : points.length > 500 ? 2.2 : 3.2, 0, 7);
      pen.fillStyle = colourOf(point.name);
      pen.fill();
      if (point.given) pen.stroke();
    }
    if (pointed) pen.strokeRect(x(pointed) - 7, y(pointed) - 7, 14, 14);
    pen.beginPath();
    for (const corner of lasso ?? []) pen.lineTo(...corner);
    pen.stroke();
    drawNames(pen, style);
  }

  function nearest(among, left, top) {
    const far = (point) => Math.hypot(x(point) - left, y(point) - top);
    return among.reduce((best, point) => (far(point) < far(best) ? point : best), among[0]);
  }

  function pointAt(point) {
    if (!point || point.row === pointed?.row) return;
    pointed = point;
    draw();
    on.point(point.row);
  }

  const enclose = (test) => on.enclose(points.filter(test).map((point) => point.row));

  canvas.onpointerdown = (event) => {
    lasso = [[event.offsetX, event.offsetY]];
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!lasso) return pointAt(nearest(points, event.offsetX, event.offsetY));
    lasso.push([event.offsetX, event.offsetY]);
    draw();
  };
  canvas.onpointercancel = () => { lasso = null; };
  canvas.onpointerup = () => {
    const line = lasso;
    lasso = null;
    draw();
    if (!line || !points.length) return;
    const isDrag = line.some(([left, top]) => Math.hypot(left - line[0][0], top - line[0][1]) > 8);
    if (isDrag) enclose((point) => isInside(line, x(point), y(point)));
    else on.choose(nearest(points, ...line[0]).row);
  };
  canvas.onkeydown = (event) => {
    if (event.key === "Enter" && pointed) {
      event.preventDefault();
      if (event.shiftKey) enclose((point) => Math.hypot(x(point) - x(pointed), y(point) - y(pointed)) < KEY_LASSO);
      else on.choose(pointed.row);
    }
    if (!(event.key in DIRECTIONS)) return;
    event.preventDefault();
    const [dx, dy] = DIRECTIONS[event.key], from = pointed ?? { x: 0.5, y: 0.5 };
    const ahead = points.filter((point) => (point.x - from.x) * dx + (point.y - from.y) * dy > 0);
    pointAt(nearest(ahead, x(from) + 16 * dx, y(from) + 16 * dy));
  };
  new ResizeObserver(draw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;

  return (found) => {
    points = found.map(([row, left, top, name, given]) => ({ row, x: left, y: top, name, given }));
    draw();
  };
}
