// What the dashboards are made of: queries, links, panels and variables, as Grafana's JSON.

/**
 * @import { Dashboard, DashboardLink, Panel, RowPanel, VariableModel } from "@grafana/schema"
 * @import { Options as HeatmapOptions } from "@grafana/schema/dist/esm/raw/composable/heatmap/panelcfg/x/HeatmapPanelCfg_types.gen"
 * @import { Options as SeriesOptions } from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen"
 * @import { Options as StatOptions } from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen"
 */

/**
 * A type as it stands in JSON, where a member of an enum is its value.
 * @template T
 * @typedef {T extends string ? `${T}` : T extends number ? number :
 *   T extends object ? { [K in keyof T]: Json<T[K]> } : T} Json
 */

/**
 * @typedef {{ expr: string, legendFormat?: string, exemplar?: boolean, format?: string }} Query
 * @typedef {{ title: string, url: string, targetBlank?: boolean }} Link
 * @typedef {object} Subject
 * @property {string} title
 * @property {string} about
 * @property {string} empty Why there may be no data. The panel then shows it.
 * @property {string} unit
 * @property {Query[]} queries
 * @property {Link[]} [links]
 */

const datasource = { type: "prometheus", uid: "${datasource}" };
const GRID_WIDTH = 24;

/** @type {(selector: string) => string} */
export const rate = (selector) => `rate(${selector}[$__rate_interval])`;

/** @type {(labels: string, selector: string) => string} */
export const rateBy = (labels, selector) => `sum by (${labels}) (${rate(selector)})`;

/** @type {(expr: string, legendFormat: string) => Query} */
export const query = (expr, legendFormat) => ({ expr, legendFormat });

/**
 * An exemplar is drawn at its own value, so this suits only a query in the same unit.
 * @type {(expr: string, legendFormat: string) => Query}
 */
export const withExemplars = (expr, legendFormat) => ({ expr, legendFormat, exemplar: true });

/** @type {(name: string) => string} */
export const label = (name) => `\${__field.labels.${name}:percentencode}`;

/** @type {(name: string) => string} */
export const chosen = (name) => `\${${name}:percentencode}`;

/** @type {(instance: string, route?: string) => string} */
const page = (instance, route = "/ui") =>
  `\${link_prefix:raw}\${${instance}:raw}\${link_suffix:raw}${route}`;

/**
 * Links from a series, which must have the label `instance`, to that host's findings and flame graph.
 * @type {(...parameters: string[]) => Link[]}
 */
export const profileLinks = (...parameters) =>
  [
    ["Findings and profile at this moment", "at=${__value.time}"],
    ["Findings and profile of the time range", "from=${__from}&to=${__to}"],
  ].map(([title, time]) => ({
    title,
    url: `${page("__field.labels.instance")}?${[time, ...parameters].join("&")}`,
    targetBlank: true,
  }));

/** @type {(name: string, ...labels: string[]) => Link} */
export const dashboardLink = (name, ...labels) => ({
  title: `Dashboard of this ${name}`,
  url: [
    `/d/cpulens-${name}?from=\${__from}&to=\${__to}`,
    ...["datasource", "link_prefix", "link_suffix"].map((v) => `var-${v}=${chosen(v)}`),
    ...labels.map((l) => `var-${l}=${label(l)}`),
  ].join("&"),
});

/** @type {(type: string, subject: Subject, options: object, defaults?: object) => Json<Panel>} */
const panel = (type, { title, about, empty, unit, queries, links }, options, defaults) => ({
  type,
  title,
  description: about,
  datasource,
  targets: queries.map((q, i) => ({ refId: String.fromCharCode(65 + i), ...q })),
  fieldConfig: { defaults: { unit, noValue: empty, links, ...defaults }, overrides: [] },
  options: { ...options },
});

/** @type {(subject: Subject) => Json<Panel>} */
export function lines(subject) {
  /** @type {Json<SeriesOptions>} */
  const options = {
    legend: { showLegend: true, displayMode: "list", placement: "bottom", calcs: [] },
    tooltip: { mode: "single", sort: "none" },
  };
  return panel("timeseries", subject, options, { min: 0, custom: { fillOpacity: 8 } });
}

/** @type {(subject: Subject) => Json<Panel>} */
export function stat(subject) {
  /** @type {Partial<Json<StatOptions>>} */
  const options = { colorMode: "none", graphMode: "none", reduceOptions: { calcs: ["last"] } };
  return panel("stat", subject, options);
}

/**
 * `unit` is that of the rows' bounds. With `shares`, each series is a row of values from 0 to 1.
 * @type {(subject: Subject, shares?: boolean) => Json<Panel>}
 */
export function heatmap(subject, shares = false) {
  /** @type {Partial<Json<HeatmapOptions>>} */
  const options = {
    calculate: false,
    cellGap: 1,
    cellValues: { unit: shares ? "percentunit" : "ops" },
    color: {
      mode: "scheme",
      scheme: "Blues",
      steps: 64,
      fill: "blue",
      exponent: 0.5,
      reverse: false,
      ...(shares && { min: 0, max: 1 }),
    },
    exemplars: { color: "orange" },
    filterValues: { le: 1e-9 },
    rowsFrame: { layout: shares ? "unknown" : "auto" },
    yAxis: { unit: subject.unit },
  };
  return { ...panel("heatmap", subject, options), maxDataPoints: 240 };
}

/** @type {(name: string, title: string, labelValues: string) => Json<VariableModel>} */
export const picker = (name, title, labelValues) => ({
  type: "query",
  name,
  label: title,
  datasource,
  query: `label_values(${labelValues}, ${name})`,
  refresh: 2,
  sort: 1,
});

/** @type {(name: string, title: string, value: string, description: string) => Json<VariableModel>} */
const textbox = (name, title, value, description) => ({
  type: "textbox",
  name,
  label: title,
  description,
  query: value,
  current: { text: value, value },
});

/** @type {(title: string, more: Partial<Json<DashboardLink>>) => Json<DashboardLink>} */
const topLink = (title, more) => ({
  title,
  type: "link",
  icon: "external link",
  tooltip: "",
  tags: [],
  asDropdown: false,
  targetBlank: false,
  includeVars: false,
  keepTime: false,
  ...more,
});

/** @type {(...filters: string[]) => Json<DashboardLink>[]} */
export const explainButtons = (...filters) =>
  [
    ["Findings and flame graph", "/ui"],
    ["Findings as text", "/api/v1/explain", "format=text"],
  ].map(([title, route, ...parameters]) =>
    topLink(title, {
      url: `${page("instance", route)}?${["from=${__from}&to=${__to}", ...filters, ...parameters].join("&")}`,
      tooltip: "What changed in this time range, against the time before it",
      targetBlank: true,
    }),
  );

/** @typedef {Record<string, Json<Panel>[][]>} Sections Under each heading, lines of panels. */

/** @type {(sections: Sections) => Json<Panel | RowPanel>[]} */
function layOut(sections) {
  /** @type {Json<Panel | RowPanel>[]} */
  const panels = [];
  let y = 0;

  for (const [title, rows] of Object.entries(sections)) {
    const gridPos = { x: 0, y: y++, w: GRID_WIDTH, h: 1 };

    panels.push({
      id: panels.length + 1,
      type: "row",
      title,
      collapsed: false,
      panels: [],
      gridPos,
    });
    for (const row of rows) {
      const w = GRID_WIDTH / row.length;
      const h = row[0].type === "stat" ? 4 : 8;

      row.forEach((p, i) =>
        panels.push({ id: panels.length + 1, ...p, gridPos: { x: i * w, y, w, h } }),
      );
      y += h;
    }
  }
  return panels;
}

/**
 * @param {string} name
 * @param {{ about: string, pickers: Json<VariableModel>[], links?: Json<DashboardLink>[] }} head
 * @param {Sections} sections
 * @returns {Json<Dashboard>}
 */
export const dashboard = (name, { about, pickers, links = [] }, sections) => ({
  uid: `cpulens-${name}`,
  title: `cpulens / ${name}`,
  description: about,
  tags: ["cpulens"],
  schemaVersion: 39,
  graphTooltip: 1,
  time: { from: "now-1h", to: "now" },
  refresh: "1m",
  links: [
    topLink("cpulens", {
      type: "dashboards",
      tags: ["cpulens"],
      includeVars: true,
      keepTime: true,
    }),
    ...links,
  ],
  templating: {
    list: [
      { type: "datasource", name: "datasource", label: "Data source", query: "prometheus" },
      ...pickers,
      textbox(
        "link_prefix",
        "Link prefix",
        "http://",
        "Goes before the instance in links to profiles.",
      ),
      textbox("link_suffix", "Link suffix", "", "Goes after the instance, such as :19747."),
    ],
  },
  panels: layOut(sections),
});
