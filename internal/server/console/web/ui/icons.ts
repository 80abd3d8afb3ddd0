// Line drawings on a grid of 16.

const drawings = {
  play: "M4.5 2.8v10.4L13 8z",
  code: "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
  inbox: "M2 9l1.7-6h8.6L14 9v4H2zM2 9h3.5l1 1.6h3l1-1.6H14",
  box: "M8 1.8 13.8 5v6L8 14.2 2.2 11V5zM2.4 5.1 8 8.2l5.6-3.1M8 8.2V14",
  sliders: "M2 5h12M2 11h12M10.5 3v4M5.5 9v4",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  stop: "M4 4h8v8H4z",
  plus: "M8 3v10M3 8h10",
  check: "M3 8.5l3.2 3.2L13 4.5",
  cross: "M4 4l8 8M12 4l-8 8",
  fork: "M8 14V9L3.5 6V2.5M8 9l4.5-3V2.5",
  bin: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  lock: "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  alert: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  file: "M3.5 2H9l3.5 3.5V14h-9zM9 2v3.5h3.5",
  folder: "M2 3.5h4l1.5 2H14V13H2z",
  link: "M3 13V9.5a3 3 0 0 1 3-3h7M10 3.5l3 3-3 3",
  up: "M8 10.5v-8M5 5.5l3-3 3 3M3 13.5h10",
  down: "M8 2.5v8M5 7.5l3 3 3-3M3 13.5h10",
  again: "M13 8a5 5 0 1 1-1.7-3.75M12 1.8v3H9",
  globe: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM2 8h12M8 2c-3 3-3 9 0 12 3-3 3-9 0-12",
  layers: "M8 2.5l6 3.2-6 3.2-6-3.2zM2 10l6 3.3 6-3.3",
  sun: "M8 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM8 1.5v1.2M8 13.3v1.2M1.5 8h1.2M13.3 8h1.2M3.4 3.4l.9.9M11.7 11.7l.9.9M3.4 12.6l.9-.9M11.7 4.3l.9-.9",
  moon: "M13.5 9.6A5.8 5.8 0 1 1 6.4 2.5a5 5 0 0 0 7.1 7.1z",
  screen: "M2 3h12v8H2zM5.5 13.5h5",
  leave: "M7 2.5H3v11h4M6.5 8H14M11 5l3 3-3 3",
};

export type Icon = keyof typeof drawings;

export function icon(name: Icon): SVGElement {
  const space = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(space, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(space, "path")).setAttribute("d", drawings[name]);
  return svg;
}
