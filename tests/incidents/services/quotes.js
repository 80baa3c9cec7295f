// A service in Node.js: quotes.js PORT. A request is a line. The reply says when it began and ended.
//
//   show COUNT   encodes a few items
//   price MS     computes for that long, without yielding to the loop
const { createServer } = require("net");
const { createInterface } = require("readline");

const items = Array.from({ length: 200 }, (_, id) => ({ id, name: `item ${id}` }));

const now = () => (performance.timeOrigin + performance.now()) / 1000;

function showItems(count) {
  JSON.stringify(items.slice(0, count));
}

function priceItems(milliseconds) {
  for (const end = now() + milliseconds / 1000; now() < end;) {
    for (let i = 0; i < 1e5; i++) items[i % items.length].price = i % 97;
  }
}

const commands = { show: showItems, price: priceItems };

createServer((socket) => {
  createInterface(socket).on("line", (line) => {
    const [command, number] = line.split(" ");
    const start = now();
    commands[command](Number(number));
    socket.write(`${start} ${now()}\n`);
  });
}).listen(Number(process.argv[2]), "127.0.0.1");
