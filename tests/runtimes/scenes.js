// What the tests of Node.js watch: scenes.js SCENE. They find lines by the comments on them.
const { execFileSync } = require("child_process");
const { writeSync } = require("fs");
const { createInterface } = require("readline");
const { runInThisContext } = require("vm");
const { Worker, isMainThread, workerData } = require("worker_threads");

const cell = new Int32Array(new SharedArrayBuffer(4));

function spin(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (Math.imul(sum, 31) + i) | 0; // spin's loop
  return sum;
}

function doze(milliseconds) {
  Atomics.wait(cell, 0, 0, milliseconds); // doze's call
}

const cart = {};
cart.total = function (rounds) {
  const sum = spin(rounds); // total's call
  return sum + 1;
};

class Till {
  größe(rounds) {
    const sum = cart.total(rounds); // the method's call
    return sum + 2;
  }
}

function 计算(till) {
  let sum = 0;
  for (let i = 0; i < 2000; i++) sum ^= till.größe(2000); // the outer call
  return sum;
}

function nested() {
  for (const till = new Till(); ; doze(1)) globalThis.sink = 计算(till); // nested's calls
}

// A builtin calls back, and so does C++.
function callbacks() {
  const revive = (key, value) => spin(20000) + value;
  const parse = (text) => JSON.parse(text, revive);
  for (;;) ["1", "2"].map(parse);
}

// V8 discards the code of outer(), with inner() inlined in it, while they are on the stack.
function deoptimised() {
  const [native, tier] = [(source) => Function("f", source), process.argv[3]];
  function discard(isLast) {
    if (isLast) for (native("%DeoptimizeFunction(f)")(outer); ;) globalThis.sink = spin(1e6);
  }
  function inner(isLast) {
    discard(isLast); // inner's call
    discard(false);
  }
  function outer(isLast) {
    inner(isLast); // outer's call
    discard(false);
  }
  native("%NeverOptimizeFunction(f)")(discard);
  [outer, inner].forEach(native("%PrepareFunctionForOptimization(f)"));
  outer(false);
  native(`%Optimize${tier}OnNextCall(f)`)(outer);
  outer(true);
}

function backtrack() {
  for (;;) globalThis.sink = /^(a+)+$/.test("a".repeat(20) + "b");
}

// Each round compiles a new script, just like the last but for its name, and drops it.
function guest(letter) {
  const source = `(function guest${letter}(n) { let s = 0; while (n--) s ^= n; return s; })`;
  return runInThisContext(`${source} // ${Math.random()}`, `guest${letter}.js`);
}

function hostA() {
  return guest("A")(3e6) + 1;
}

function hostB() {
  return guest("B")(3e6) + 1;
}

function replace() {
  for (;;) {
    globalThis.sink = hostA() + hostB();
    globalThis.gc();
  }
}

function workers() {
  for (const scene of ["hostA", "hostB"]) new Worker(__filename, { workerData: scene });
}

function work() {
  for (const host = workerData === "hostA" ? hostA : hostB; ;) host();
}

function sleeper() {
  doze(Infinity);
}

function blockLoop() {
  for (const end = Date.now() + 400; Date.now() < end;) {
    for (let i = 0; i < 1e6; i++) globalThis.sink = i;
  }
}

function fillHeap() {
  globalThis.heap = Array.from({ length: 1e6 }, (_, i) => ({ next: { i } }));
}

function tidyHeap() {
  for (const end = Date.now() + 400; Date.now() < end;) globalThis.gc();
}

function runChild() {
  execFileSync("sleep", ["0.4"]);
}

// Takes the name of a function on each line, and calls it.
function serve() {
  const commands = { blockLoop, fillHeap, tidyHeap, runChild };
  createInterface(process.stdin).on("line", (line) => {
    commands[line]();
    writeSync(1, "done\n");
  });
}

if (isMainThread) {
  writeSync(1, "ready\n");
  const scenes = { nested, callbacks, deoptimised, backtrack, replace, workers, sleeper, serve };
  scenes[process.argv[2]]();
} else {
  work();
}
