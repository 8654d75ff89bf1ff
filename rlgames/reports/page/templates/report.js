"use strict";

const root = document.documentElement;
const MARGIN = { l: 52, r: 12, t: 8, b: 40 };
const DASHES = ["solid", "dash", "dot", "dashdot"];
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "autosize" };
const painters = [];

const css = (name) => getComputedStyle(root).getPropertyValue(name).trim();
const colour = (number) => css(`--c${number % 8}`);
const line = (number) => ({ color: colour(number), dash: DASHES[(number >> 3) % 4], width: 2 });
const dataOf = (element) => JSON.parse(element.querySelector(":scope > script").textContent);
const short = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const paint = () => painters.forEach((painter) => painter());

// Plotly reads tags in a name, and a user's name must stay text.
const asText = (name) => name.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

function axis(title, extra) {
  const rule = css("--rule");
  return {
    title: { text: title, standoff: 6 },
    gridcolor: rule,
    zerolinecolor: rule,
    tickformat: ",~r",
    hoverformat: ",.4~r",
    ...extra,
  };
}

function draw(element, traces, layout) {
  const font = { family: getComputedStyle(element).fontFamily, size: 12, color: css("--muted") };
  if (root.classList.contains("printing")) font.size = 9;
  const common = {
    width: element.clientWidth,
    height: element.clientHeight,
    margin: MARGIN,
    font,
    paper_bgcolor: css("--paper"),
    plot_bgcolor: css("--paper"),
    showlegend: false,
    hovermode: "x unified",
    // On a touch screen, a drag should scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    hoverlabel: {
      bgcolor: css("--panel"),
      bordercolor: css("--rule"),
      font: { color: css("--ink") },
      namelength: 40,
    },
  };
  Plotly.react(element, traces, { ...common, ...layout }, CONFIG);
}

// A curve as its line, over its band if it has one.
function banded(curve, clock, name, number, fraction) {
  const x = curve[clock];
  const known = x.map((_, at) => at).filter((at) => curve.low[at] !== null);
  const around = [...known, ...[...known].reverse()];
  const band = {
    x: around.map((at) => x[at]),
    y: around.map((at, place) => curve[place < known.length ? "low" : "high"][at]),
    mode: "none",
    fill: "toself",
    fillcolor: `${colour(number)}26`,
    hoverinfo: "skip",
  };
  const shown = (value) => (fraction ? `${short(100 * value)}%` : short(value));
  const mean = {
    x,
    y: curve.mean,
    name: asText(name),
    mode: x.length < 16 ? "lines+markers" : "lines",
    line: line(number),
    marker: { size: 5 },
    text: curve.mean.map((value, at) =>
      curve.low[at] === null
        ? shown(value)
        : `${shown(value)} (${shown(curve.low[at])} to ${shown(curve.high[at])})`,
    ),
    hovertemplate: "%{text}",
  };
  return known.length > 1 ? [band, mean] : [mean];
}

function overTraining(element, traces, clock, fraction, levels = {}) {
  const marks = Object.entries(levels).filter(([, level]) => level !== null);
  const empty = { text: "Nothing on record yet", xref: "paper", yref: "paper", showarrow: false };
  const label = ([text, y]) => ({
    text,
    y,
    x: 1,
    xref: "paper",
    xanchor: "right",
    yanchor: "bottom",
    showarrow: false,
  });
  const rule = ([, y]) => ({
    type: "line",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: y,
    y1: y,
    line: { color: css("--muted"), width: 1, dash: "dash" },
  });
  draw(element, traces, {
    xaxis: axis(clock, {
      tickformat: "~s",
      hoverformat: ",.0f",
      rangemode: "tozero",
      ...(clock === "seconds" && { tickformat: ",~r" }),
    }),
    yaxis: axis("", fraction ? { tickformat: "~%", rangemode: "nonnegative" } : {}),
    shapes: marks.map(rule),
    annotations: traces.some((trace) => trace.x.length) ? marks.map(label) : [empty],
  });
}

function key(element, names, numberOf) {
  element.replaceChildren(
    ...names.map((name) => {
      const entry = Object.assign(document.createElement("span"), {
        className: "swatch",
        textContent: name,
      });
      entry.style.setProperty("--own", `var(--c${numberOf(name) % 8})`);
      return entry;
    }),
  );
}

function comparison(article) {
  const data = dataOf(article);
  const [clock, quantity] = [".clock", ".quantity"].map((name) => article.querySelector(name));
  const buttons = [...article.querySelectorAll(".legend button")];
  const isShown = (number) => buttons[number].getAttribute("aria-pressed") === "true";

  const numberOf = (term) => data.colours[term];

  function players(element, index) {
    const { curves, fraction } = data.quantities[index];
    const traces = curves.flatMap((curve, number) =>
      isShown(number) ? banded(curve, clock.value, data.players[number], number, fraction) : [],
    );
    if (index === 1 && data.episodes && isShown(0)) {
      const marker = { color: colour(0), size: 3, opacity: 0.25 };
      traces.unshift({
        x: data.episodes[clock.value],
        y: data.episodes.score,
        mode: "markers",
        marker,
        hoverinfo: "skip",
      });
    }
    overTraining(element, traces, clock.value, fraction, index < 2 ? data.levels : {});
  }

  function curves() {
    players(article.querySelector(".validation"), 0);
    players(article.querySelector(".training"), Number(quantity.value));
  }

  function byTerm() {
    for (const element of article.querySelectorAll(".terms .chart")) {
      const own = data.terms[element.dataset.player];
      const traces = Object.keys(own).flatMap((term) =>
        banded(own[term], clock.value, term, numberOf(term)),
      );
      overTraining(element, traces, clock.value);
      key(element.nextElementSibling, Object.keys(own), numberOf);
    }
  }

  buttons.forEach((button, number) =>
    button.addEventListener("click", () => {
      button.setAttribute("aria-pressed", !isShown(number));
      curves();
    }),
  );
  quantity.addEventListener("change", curves);
  clock.addEventListener("change", () => [curves(), byTerm()]);
  painters.push(curves, byTerm);
  for (const figure of article.querySelectorAll(".film")) film(figure, numberOf);
}

// An episode's chart. Step n fills the stretch from n - 1 to n, and has paid by its end.
function film(figure, numberOf) {
  const { times, seconds, first, values, terms } = dataOf(figure);
  const [video, timeline, chart, playhead, now] = [
    "video",
    ".timeline",
    ".chart",
    ".playhead",
    ".now",
  ].map((name) => figure.querySelector(name));
  const count = times.length;
  const ends = [
    ...times.slice(1),
    Math.min(seconds, times.at(-1) + (times.at(-1) - times[0]) / (count - 1) || seconds),
  ];
  const x = Array.from({ length: count + 1 }, (_, at) => first - 1 + at);
  const plotWidth = () => chart.clientWidth - MARGIN.l - MARGIN.r;

  function plot() {
    const traces = terms.map(([name, amounts]) => {
      let sum = 0;
      const y = [0, ...amounts.map((amount) => (sum += amount))];
      return { x, y, mode: "lines", line: line(numberOf(name)) };
    });
    // What the last step pays would otherwise hide at the edge.
    const marker = { color: traces.map((trace) => trace.line.color), size: 7 };
    const totals = {
      x: terms.map(() => x[count]),
      y: traces.map(({ y }) => y[count]),
      mode: "markers",
      marker,
      cliponaxis: false,
    };
    if (values)
      traces.push({
        x,
        y: [...values, values.at(-1)],
        yaxis: "y2",
        mode: "lines",
        line: { color: css("--ink"), width: 1.5, shape: "hv" },
      });
    draw(chart, [...traces, totals], {
      hovermode: false,
      xaxis: axis("step", { range: [x[0], x[count]], ...(count < 12 && { dtick: 1 }) }),
      yaxis: axis("paid so far", {
        domain: [0, values ? 0.52 : 1],
        nticks: 5,
        tickformat: "~s",
        ...small(traces.slice(0, terms.length)),
      }),
      yaxis2: axis("value", {
        domain: [0.64, 1],
        nticks: 4,
        tickformat: "~s",
        ...small(traces.slice(terms.length)),
      }),
    });
    key(
      figure.querySelector(".key"),
      terms.map(([name]) => name),
      numberOf,
    );
    follow();
  }

  // Thousands take a suffix, so that they fit the margin.
  const small = (traces) =>
    traces.every(({ y }) => y.every((value) => Math.abs(value) < 1e4)) && { tickformat: "~r" };

  function follow() {
    const time = video.currentTime + 1e-4;
    const at = Math.max(
      0,
      times.findLastIndex((start) => start <= time),
    );
    const share = Math.max(0, Math.min(1, (time - times[at]) / (ends[at] - times[at])));
    playhead.style.left = `${MARGIN.l + (plotWidth() * (at + share)) / count}px`;
    const paid = terms
      .filter(([, amounts]) => amounts[at])
      .map(([name, amounts]) => `${name} ${amounts[at] > 0 ? "+" : ""}${short(amounts[at])}`);
    const value = values && values[at] !== null ? `value ${short(values[at])}, ` : "";
    now.textContent = `Step ${(first + at).toLocaleString("en")}: ${value}pays ${paid.join(", ") || "nothing"}`;
  }

  function seek(event) {
    const place =
      (count * (event.clientX - chart.getBoundingClientRect().left - MARGIN.l)) / plotWidth();
    const at = Math.max(0, Math.min(count - 1, Math.floor(place)));
    video.currentTime =
      times[at] + Math.max(0, Math.min(0.99, place - at)) * (ends[at] - times[at]);
    follow();
  }

  function whilePlaying() {
    follow();
    if (!video.paused) requestAnimationFrame(whilePlaying);
  }

  timeline.addEventListener("click", seek);
  timeline.addEventListener("pointermove", (event) => event.buttons && seek(event));
  video.addEventListener("play", whilePlaying);
  video.addEventListener("timeupdate", follow);
  painters.push(plot);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let [chosenTheme, paintedWidth] = [null, root.clientWidth];

function applyTheme() {
  const theme = chosenTheme ?? (prefersDark.matches ? "dark" : "light");
  root.dataset.theme = root.classList.contains("printing") ? "light" : theme;
  paint();
}

function setPrinting(printing) {
  root.classList.toggle("printing", printing);
  applyTheme();
}

document.querySelectorAll("article.comparison").forEach(comparison);
// A line would otherwise break at the hyphens of an option.
for (const command of document.querySelectorAll(".command, .replay")) {
  const words = command.textContent
    .split(" ")
    .map((textContent) => Object.assign(document.createElement("span"), { textContent }));
  command.replaceChildren(...words.flatMap((word) => [" ", word]).slice(1));
}
document.querySelector("#theme").addEventListener("click", () => {
  chosenTheme = root.dataset.theme === "dark" ? "light" : "dark";
  applyTheme();
});
prefersDark.addEventListener("change", applyTheme);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
addEventListener("resize", () => {
  if (paintedWidth !== root.clientWidth) requestAnimationFrame(paint);
  paintedWidth = root.clientWidth;
});
applyTheme();
