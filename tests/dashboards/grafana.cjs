// Grafana's own code for variables, data links and flame graphs. It answers one JSON call a line.
const { readFileSync } = require("node:fs");
const { dirname, join } = require("node:path");
const { createInterface } = require("node:readline");
const ts = require("typescript");

const UNPACKED = join(__dirname, "../../build/grafana");
// What the modules below import, but need only in a browser.
const ABSENT = /^@grafana\/(runtime|ui)$|\/(core|variants)\//;

const toCommonJs = (path) =>
  ts.transpile(readFileSync(path, "utf8"), { module: "commonjs", target: "es2022" });

// @grafana/data requires ES modules, which Debian 12's Node.js refuses to do.
const requireScript = require.extensions[".js"];
require.extensions[".js"] = (module, path) => {
  try {
    requireScript(module, path);
  } catch (error) {
    if (error.code !== "ERR_REQUIRE_ESM") throw error;
    module._compile(toCommonJs(path), path);
  }
};

const loaded = new Map();

/** Loads one ES module of a package that is meant for a bundler. */
function load(path) {
  const find = (name) => {
    if (ABSENT.test(name)) return {};
    return name.startsWith(".") ? load(join(dirname(path), name)) : require(name);
  };

  if (!loaded.has(path)) {
    loaded.set(path, {});
    new Function("exports", "require", toCommonJs(path))(loaded.get(path), find);
  }
  return loaded.get(path);
}

// @grafana/data needs a window. With one, react-use would also want a document, so it goes first.
require("react-use");
globalThis.window = Object.assign(new EventTarget(), {
  location: new URL("http://grafana.example/"),
});
globalThis.navigator ??= { languages: ["en"] };
globalThis.console = new console.Console(process.stderr);

const data = require("@grafana/data");
const { sceneInterpolator } = load(
  `${UNPACKED}/scenes/dist/esm/variables/interpolation/sceneInterpolator.js`,
);
const flameGraph = load(`${UNPACKED}/flamegraph/dist/esm/FlameGraph/dataTransform.mjs`);

function replacer(variables) {
  const scope = Object.fromEntries(
    Object.entries(variables).map(([name, value]) => [name, { value }]),
  );

  return (text, more, format) =>
    sceneInterpolator({ state: {} }, text, { ...scope, ...more }, format);
}

const calls = {
  interpolate: (text, variables) => replacer(variables)(text),

  /** Where a click on one point leads. */
  links(links, { labels, time, value }, variables) {
    const frame = data.createDataFrame({
      fields: [
        { name: "Time", type: "time", values: [time] },
        { name: "Value", values: [value], labels, config: { links } },
      ],
    });
    const field = frame.fields[1];
    const scope = { __dataContext: { value: { data: [frame], frame, field, frameIndex: 0 } } };
    const supply = data.getLinksSupplier(frame, field, scope, replacer(variables));

    return supply({ valueRowIndex: 0 }).map((link) => link.href);
  },

  hasUnit: (unit) => unit in data.getValueFormatterIndex(),

  /** The tree that the flame graph panel builds from these rows. */
  flameGraph(rows) {
    const frame = data.arrayToDataFrame(rows);
    const fault = flameGraph.checkFields(frame);

    if (fault) throw new Error(JSON.stringify(fault));

    const graph = new flameGraph.FlameGraphDataContainer(frame, { collapsing: false });
    const describe = (item) => ({
      name: graph.getLabel(item.itemIndexes[0]),
      value: item.value,
      self: graph.getSelf(item.itemIndexes) + graph.getSelfRight(item.itemIndexes),
      children: item.children.map(describe),
    });

    return { diff: graph.isDiffFlamegraph(), roots: graph.getLevels()[0].map(describe) };
  },
};

createInterface({ input: process.stdin }).on("line", (line) => {
  const [name, ...parameters] = JSON.parse(line);

  process.stdout.write(JSON.stringify(calls[name](...parameters)) + "\n");
});
