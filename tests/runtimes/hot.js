// Spins in one known function, and waits in another.
const cell = new Int32Array(new SharedArrayBuffer(4));

function spin(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (Math.imul(sum, 31) + i) | 0;
  return sum;
}

function doze() {
  Atomics.wait(cell, 0, 0, 2);
}

function main() {
  require("fs").writeSync(1, "ready\n");
  for (;;) {
    globalThis.sink = spin(20_000_000);
    doze();
  }
}

// V8 writes a jitdump in pieces of 2 MB, so more code has to follow the code that is wanted.
if (process.argv[2] === "flush") {
  for (let i = 0; i < 50; i++) spin(2_000_000);
  for (let i = 0; i < 8000; i++) eval(`(function f${i}() {})`)();
}
main();
